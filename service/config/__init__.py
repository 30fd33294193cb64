"""The config file: its schema, and loading it with errors that name the line."""
