"""Compute Engine and the parts of IAM that a VM needs."""
