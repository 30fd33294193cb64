"""Readers for the files that users write: config, taxonomies and labelled data."""
