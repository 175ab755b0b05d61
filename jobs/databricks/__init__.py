"""Running a job on a Databricks cluster."""
