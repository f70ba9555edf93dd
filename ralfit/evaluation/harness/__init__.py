"""Capability benchmarks, through lm_eval."""
