"""From rows to verdicts. Only this package imports scipy, matplotlib and Jinja."""
