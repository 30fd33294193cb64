"""Logs, metrics and traces. No input and no key is ever passed in here."""
