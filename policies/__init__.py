"""What to ask and what to conclude. Pure: no I/O, clock or event loop."""
