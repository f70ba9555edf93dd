"""The options of the thesis's two studies."""

from pydantic import Field

from ralfit.config.section import Section

MIN_SIZE = 10


class StudyConfig(Section):
    """Read by `ralfit mcq-study` alone."""

    size: int = Field(default=250, ge=MIN_SIZE, le=1_000_000)
    """Questions in an undoubled set. The mini sets keep their proportion, of 40 to 250."""
    holdout: int = Field(default=1000, ge=MIN_SIZE, le=1_000_000)
    """Questions that no set of a seed contains, on which all its models are scored in every order."""


class DiffusionConfig(Section):
    """Read by `ralfit diffusion-study` alone."""

    size: int = Field(default=64, ge=4, le=1_000_000)
    """Questions on which each condition's adapter is trained."""
    tested: int = Field(default=100, ge=4, le=1_000_000)
    """Questions on which each condition is scored. No adapter is trained on them."""
    checkpoints: int = Field(default=8, ge=1, le=1000)
    """The adapter is kept after each of this many last steps."""
    latent: int = Field(default=64, ge=2, le=1024)
    """Numbers in the auto-encoder's code for one adapter."""
    autoencoder_steps: int = Field(default=300, ge=1, le=10_000_000)
    """Training steps of the auto-encoder."""
    denoiser_steps: int = Field(default=2000, ge=1, le=10_000_000)
    """Training steps of the diffusion model."""
