"""Virtual machines on Google Cloud."""
