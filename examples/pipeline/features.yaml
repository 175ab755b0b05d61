# Splits the digits, and measures each pixel, with PySpark.
name: retrain-features
resources:
  cloud: databricks           # an existing workspace: set DATABRICKS_HOST, or add a profile
  instance_type: i3.xlarge    # on Azure, Standard_D4ds_v5; on GCP, n2-standard-4
  autoscale: {min: 1, max: 2}
run: python features.py
outputs: [results]
max_duration: 1h
