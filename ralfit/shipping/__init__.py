"""Writes a trained adapter in the form that a serving stack needs."""
