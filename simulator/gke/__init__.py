"""GKE and Cloud Storage. The clusters' objects live on one real cluster."""
