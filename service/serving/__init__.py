"""What a serving process does: live decisions, and keeping in step with the store."""
