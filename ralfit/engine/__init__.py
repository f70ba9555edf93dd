"""Runs a model over token trees. It sees tokens, never text."""
