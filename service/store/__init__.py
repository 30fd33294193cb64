"""Where decisions, labels and results are kept: SQLite on one machine, Redis for a fleet."""
