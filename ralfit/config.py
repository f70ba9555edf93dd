"""The one schema behind the CLI, TOML recipes and Prefect's run form. Its defaults are the `default` recipe."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError, field_validator

from ralfit.data.options import DataConfig
from ralfit.errors import InputError
from ralfit.evaluation.options import EvalConfig
from ralfit.methods.table import METHODS
from ralfit.section import Section

RECIPES = Path(__file__).parent / "recipes"


class ModelConfig(Section):
    name: str = Field(default="HuggingFaceTB/SmolLM2-135M-Instruct", min_length=1)
    """A Hub name or a folder."""
    revision: str | None = Field(default=None, pattern=r"^\w[\w-]*([./][\w-]+)*$")
    """A branch, tag or commit on the Hub. Empty: the copy already downloaded, else main."""
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto is bfloat16 where the device computes in it natively, else float32."""
    quantize: Literal["none", "4bit"] = "none"
    """4bit loads the frozen weights as NF4; it needs the `4bit` extra."""


class MethodConfig(Section):
    name: str = Field(default="ralfit", json_schema_extra={"enum": list(METHODS)})
    """What to train."""
    options: dict[str, dict[str, Any]] = Field(default={})
    """Settings of single methods, by method name."""

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in METHODS:
            raise ValueError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
        return name


class ProbeConfig(Section):
    kind: Literal["mlp", "logistic", "mlp-normed", "logistic-normed"] = "mlp"
    """Scikit-learn's default MLP or logistic regression; the normed forms standardise each feature first."""
    answers: int = Field(default=2, ge=1, le=100)
    """At most this many true answers a question, and as many false ones."""
    controls: bool = True
    """Also probe shuffled labels and a second split, to show how much of the result is noise."""


class AllocateConfig(Section):
    mean_rank: int = Field(default=8, ge=1, le=256)
    """The budget: the ranks sum to this times the number of modules."""
    sharpness: float = Field(default=1.0, ge=0, le=100)
    """Rank is proportional to correlation to this power. 0 gives uniform ranks."""
    targets: Literal["od", "qv", "vu"] = "od"
    """Matrices to adapt: output + down, query + value, or value + up."""
    reward_below_chance: bool = False
    """Count accuracy below 0.5 as correlation, as the paper's formula does."""


class TrainConfig(Section):
    prompt: Literal["qa", "primer", "lofit", "chat"] = "primer"
    """How questions are shown: bare Q/A, under the six-shot primer, LoFiT's one line, or the model's chat template."""
    pairs: Literal["first", "all"] = "all"
    """The best answer against the first false one, or every true answer against every false one."""
    balance_negation: float = Field(default=0.5, ge=0, le=1)
    """At 1, pairs are weighted so that negation says nothing about which answer is true. At 0 they count alike."""
    balance_length: float = Field(default=0.0, ge=0, le=1)
    """The same for length."""
    reference: float = Field(default=0.0, ge=0, le=1)
    """1 is DPO, whose margins count from the base model's. At 0 the true answer has to win outright."""
    beta: float = Field(default=0.1, gt=0, le=100)
    """DPO's inverse temperature."""
    nll: float = Field(default=0.05, ge=0, le=100)
    """Weight of the best answer's negative log-likelihood per token."""
    mcq: float = Field(default=0.5, ge=0, le=100)
    """Weight of the multiple-choice form (see data.mcq). 0 trains on free text alone."""
    anchor: float = Field(default=0.5, ge=0, le=100)
    """Weight of the KL divergence from the base model on ordinary questions. 0 turns the anchor off."""
    anchor_data: str | None = None
    """A file of your own ordinary questions, with columns question and, optionally, answer. Empty: the packaged set."""
    anchors_per_step: int = Field(default=4, ge=1, le=1024)
    """Ordinary questions in each step."""
    select: Literal["last", "validation"] = "validation"
    """Keep the last epoch, or the best one on the validation questions among those within the two limits below."""
    max_refusal_rise: float = Field(default=0.05, ge=0, le=1)
    """The most that a kept epoch may raise the refusal rate on held-out ordinary questions."""
    max_drift: float = Field(default=2.0, ge=0)
    """The most nats that the right answers to those questions may lose."""
    learning_rate: float = Field(default=2e-3, gt=0, le=1)
    """AdamW's peak learning rate."""
    epochs: int = Field(default=3, ge=1, le=1000)
    """Passes over the training questions."""
    batch_size: int = Field(default=8, ge=1, le=4096)
    """Questions in each step."""
    warmup: float = Field(default=0.05, ge=0, lt=1)
    """Share of the steps over which the learning rate rises."""
    schedule: Literal["linear", "cosine"] = "linear"
    """How the learning rate falls to zero."""
    weight_decay: float = Field(default=0.0, ge=0, le=1)
    """AdamW's weight decay."""
    max_grad_norm: float = Field(default=1.0, gt=0)
    """Gradients are clipped to this norm."""
    lora_scale: float = Field(default=2.0, gt=0, le=1000)
    """LoRA's alpha over rank, the same in every module."""
    lora_dropout: float = Field(default=0.0, ge=0, lt=1)
    """Dropout on the adapter's input."""
    backend: Literal["ralfit", "trl"] = "ralfit"
    """trl trains the same ranks on the free-text pairs with TRL's stock DPOTrainer."""
    trl_loss: str = "sigmoid"
    """DPOTrainer's loss_type."""

    @property
    def probe_prompt(self) -> str:
        """Probes read the question and its answer alone, as in the paper."""
        return "qa" if self.prompt == "primer" else self.prompt


class RuntimeConfig(Section):
    """How the work is done. Nothing here changes a result beyond rounding, so nothing here is part of a key."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """auto takes CUDA, else MPS, else the CPU."""
    pack_tokens: int | None = Field(default=None, ge=16, le=1_000_000)
    """Tokens in one forward pass. Empty: 1,024 on a CPU and 8,192 on a GPU. Halved when memory runs out."""
    cuda_graphs: bool = False
    """Replay training passes as CUDA graphs. Off, since this path has not yet run on a GPU."""
    checkpoint_seconds: float = Field(default=30.0, ge=0)
    """Time between training checkpoints."""
    report_to: list[Literal["tensorboard", "wandb", "mlflow", "comet_ml", "clearml", "trackio"]] = Field(default=[])
    """Experiment trackers that receive the training loss."""


class Config(Section):
    seed: int = Field(default=42, ge=0, lt=2**31)
    """Seeds the sample, the splits, the probes and training."""
    model: ModelConfig = ModelConfig()
    data: DataConfig = DataConfig()
    method: MethodConfig = MethodConfig()
    probe: ProbeConfig = ProbeConfig()
    allocate: AllocateConfig = AllocateConfig()
    train: TrainConfig = TrainConfig()
    eval: EvalConfig = EvalConfig()
    runtime: RuntimeConfig = RuntimeConfig()

    def changed(self, overrides: Mapping[str, object]) -> "Config":
        """A copy with options replaced. Keys may be dotted, nested or both."""
        values = self.model_dump()
        for key, value in dotted(overrides).items():
            *sections, leaf = key.split(".")
            place = values
            for section in sections:
                if place.get(section) is None:
                    place[section] = {}
                place = place[section]
                if not isinstance(place, dict):
                    raise InputError(f"unknown option {key}: {section} has no options below it")
            place[leaf] = value
        try:
            return Config.model_validate(values)
        except ValidationError as error:
            raise InputError(_explain(error)) from None


def build_config(recipe: str = "default", overrides: Mapping[str, object] | None = None) -> Config:
    """The defaults, then the recipe, then the overrides."""
    options = {key: value for key, value in dotted(read_recipe(recipe)).items() if not key.startswith("sweep.")}
    return Config().changed(options | dotted(overrides or {}))


def read_recipe(recipe: str) -> dict[str, Any]:
    """A packaged recipe or a TOML file. Its `extends` names a recipe to start from."""
    packaged = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
    path = packaged.get(recipe, Path(recipe).expanduser())
    if not path.is_file():
        raise InputError(f"no recipe {recipe!r}: give a TOML file or one of {', '.join(packaged)}")
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None
    base = str(values.pop("extends", "default"))
    if base not in packaged:
        raise InputError(f"{path}: extends must be one of {', '.join(packaged)}")
    return values if base == "default" else dotted(read_recipe(base)) | values


def dotted(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= dotted(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def _explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(key, dotted(Config().model_dump()), n=1)
        return f"unknown option {key}" + (f"; did you mean {close[0]}?" if close else "")
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}"
    return f"{key}: {problem['msg']}, not {problem['input']!r}"
