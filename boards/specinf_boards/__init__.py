"""A driver and a power profile for each board."""
