"""Rolling a model out to TF-Serving, behind a canary."""
