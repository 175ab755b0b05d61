"""Training Jobs and TF-Serving on a Kubernetes cluster, the user's or one of ours."""
