"""Which model to load, and how to run it."""

from typing import Literal

from pydantic import Field

from ralfit.config.section import Section


class ModelConfig(Section):
    name: str = Field(default="HuggingFaceTB/SmolLM2-135M-Instruct", min_length=1)
    """A Hub name or a folder."""
    revision: str | None = Field(default=None, pattern=r"^\w[\w-]*([./][\w-]+)*$")
    """A branch, tag or commit on the Hub, looked up on each run. Empty: the copy already downloaded, else main."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """auto is bfloat16 where the device computes in it natively, float16 on older NVIDIA GPUs, else float32."""
    quantize: Literal["none", "4bit"] = "none"
    """4bit loads the frozen weights as NF4; it needs the `4bit` extra."""


class RuntimeConfig(Section):
    """How the work is done. Nothing here changes a result beyond rounding, so nothing here is part of a key."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """auto takes CUDA, else MPS, else the CPU."""
    pack_tokens: int | None = Field(default=None, ge=16, le=1_000_000)
    """Tokens in one forward pass. Empty: 1,024 on a CPU and 8,192 on a GPU, or as many as fit."""
    cuda_graphs: bool = False
    """Replay Llama, Mistral and Qwen models' training passes as CUDA graphs. Off, since it has not yet run on a GPU."""
    checkpoint_seconds: float = Field(default=30.0, ge=0)
    """Time between training checkpoints."""
    report_to: list[Literal["tensorboard", "wandb", "mlflow", "comet_ml", "clearml", "trackio"]] = Field(default=[])
    """Experiment trackers that receive the training loss."""
