"""What many decisions say together. Scores answers; `service` does the asking."""
