"""TF-Serving's objects on a Kubernetes cluster, whether it is the user's or one of ours."""
