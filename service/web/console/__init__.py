"""The pages for people: one module for each section, and their templates."""
