"""Runs jobs under the supervisor: on machines over SSH, and in pods over Kubernetes' exec."""
