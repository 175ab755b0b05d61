"""Starts, records, guards and ends runs. Nothing in this package imports Prefect."""
