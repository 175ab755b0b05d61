"""The read-only overview page, and its metrics for Prometheus."""
