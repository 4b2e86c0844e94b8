"""The report as files for a paper: LaTeX and CSV."""
