"""`dispatcher explain`: profiles further pairs of a stored run, in a short run of their own."""
