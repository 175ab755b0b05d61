"""Files that are uploaded and run on the cluster. They need only the standard library."""
