"""Oracle Cloud: virtual machines and autoscaled pools."""
