"""What every task needs: its cache key, the run's shared model and device, and Prefect's UI."""
