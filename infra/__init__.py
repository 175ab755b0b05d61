"""The Pulumi engine, and one folder for each cloud."""
