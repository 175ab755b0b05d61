"""Every service that the simulator imitates, as "module:Plugin class" below this package."""

PLUGINS: tuple[str, ...] = (
    "databricks.plugin:Databricks",
    "gcp.plugin:Gcp",
    "gke.plugin:Gke",
    "kubernetes.plugin:Kubernetes",
    "oci.plugin:Oci",
)
