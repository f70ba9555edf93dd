"""Every option, and how recipes and overrides combine. It imports nothing else of ralfit but its errors."""

from ralfit.config.model import ModelConfig, RuntimeConfig
from ralfit.config.resolver import resolve
from ralfit.config.schema import Config, dotted
from ralfit.config.training import AllocateConfig, ProbeConfig, TrainConfig

__all__ = [
    "AllocateConfig",
    "Config",
    "ModelConfig",
    "ProbeConfig",
    "RuntimeConfig",
    "TrainConfig",
    "dotted",
    "resolve",
]
