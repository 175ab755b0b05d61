"""Pulumi's Kubernetes provider, which applies objects to a real cluster."""
