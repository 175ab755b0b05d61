"""Run ML jobs on infrastructure that exists only as long as the job needs it."""
