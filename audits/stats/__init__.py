"""Estimates and their 95% intervals."""
