"""Specs, the machine catalog and settings."""
