"""Benchmarks. Run each as `python -m loadtest.<name>`."""
