"""A Databricks workspace, whose jobs run on local Spark."""
