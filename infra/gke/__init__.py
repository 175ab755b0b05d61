"""A GKE cluster of our own, with its node pools and its bucket of models."""
