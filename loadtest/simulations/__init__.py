"""Seeded simulations of the statistical promises. The tests run them small."""
