"""COND P-DIFF: adapters from a conditional latent diffusion model."""
