"""A report in words, charts and one self-contained page."""
