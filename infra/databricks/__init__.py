"""Pools, clusters and volumes in an existing Databricks workspace."""
