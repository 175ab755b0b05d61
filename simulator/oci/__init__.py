"""Oracle Cloud, as its Pulumi provider and its REST API answer."""
