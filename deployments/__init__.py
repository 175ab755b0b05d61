"""Deployments, schedules, triggers, the alert receiver and the local Prefect server."""
