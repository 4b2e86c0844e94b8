"""A series: the dated runs of one name, their summaries, and their history."""
