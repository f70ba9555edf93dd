"""Prefect flows: plain Python that passes artifact references between tasks."""
