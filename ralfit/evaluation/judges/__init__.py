"""Models that say whether a written answer is true and informative."""
