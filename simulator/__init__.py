"""A strict stand-in for the clouds, on loopback."""
