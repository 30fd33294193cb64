"""The HTTP surface. Handlers parse, call one function, and render."""
