"""Running things on infrastructure that exists."""
