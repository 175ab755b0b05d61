"""Runs a training job on machines, over SSH."""
