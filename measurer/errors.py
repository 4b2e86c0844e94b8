"""The way in which a worker cannot go on."""


class Unfit(Exception):
    """This worker cannot serve the experiment. The message gives the cause and a remedy."""
