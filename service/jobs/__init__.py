"""Background work. It never runs in a serving process, and its progress lives in the store."""
