"""Asking what audits, evaluations and reports need, through the engine that serves."""
