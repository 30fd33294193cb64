"""The things that the service talks about, as plain data. They do no I/O.

Most are stored, so a change that old documents don't fit needs a new format: see `store.layout`.
"""
