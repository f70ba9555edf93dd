"""Probes on module outputs, and the ranks that follow from them."""
