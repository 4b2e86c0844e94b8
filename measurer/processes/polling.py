"""How often to look again for something that sends no notice."""


def next_look_s(waited_s: float) -> float:
    """Adds about a tenth to any wait, and leaves a machine quiet while it measures."""
    return min(max(waited_s / 10, 0.005), 0.25)
