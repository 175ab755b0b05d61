"""Every service that the simulator plays, as "module:Plugin class" below this package."""

PLUGINS: tuple[str, ...] = (
    "gcp.plugin:Gcp",
    "oci.plugin:Oci",
)
