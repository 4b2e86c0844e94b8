"""Whether an edited file may go on with a stored run, and how."""
