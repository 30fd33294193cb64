"""The models that answer questions, behind one protocol."""
