"""Runs that have members: a sweep, a pipeline or a flow's `group`."""
