"""Metrics, shortcut controls, judges and intervals."""
