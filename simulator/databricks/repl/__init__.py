"""What a task finds around it on the simulated driver. It runs in the task's process."""
