"""The views of an analysis: text, tables, a page, charts, Markdown, JSON and messages."""
