"""The tables that the terminal, the page and Markdown have in common."""
