"""Every service that the simulator plays, as "module:Plugin class" below this package."""

PLUGINS: tuple[str, ...] = (
    "databricks.plugin:Databricks",
    "gcp.plugin:Gcp",
    "gke.plugin:Gke",
    "kubernetes.plugin:Kubernetes",
    "oci.plugin:Oci",
)
