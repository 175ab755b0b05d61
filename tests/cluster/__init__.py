"""A real one-node Kubernetes for tests and demos, in namespaces and a cgroup of its own."""
