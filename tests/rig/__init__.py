"""Real processes and sockets for the tests, all on loopback."""
