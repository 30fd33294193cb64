"""Taxonomy files, in each of their formats."""
