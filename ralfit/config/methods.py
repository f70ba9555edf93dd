"""The settings of single methods, given as `method.options.<method>.<key>`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from ralfit.config.section import Section

Share = Annotated[float, Field(gt=0, le=1)]
LearningRate = Annotated[float, Field(gt=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1000)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Strengths = Annotated[
    tuple[Annotated[float, Field(gt=0, le=1000)], ...],
    Field(min_length=1, max_length=100),
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]


class OwnData(Section):
    """For a method that was published with training data of its own."""

    data: str | None = Field(default=None, min_length=1, max_length=4096)
    """Questions to train on, from any source that `--data` takes. Empty: the fold's training questions."""
    questions: Count = 1000
    """At most this many of them."""


class Sh2(Section):
    strengths: Strengths = (0.5, 2.0, 6.0)
    """Weights of the contrast to try on the validation questions."""
    key_share: Share = 0.1
    """Share of a question's tokens that are repeated."""


class Icd(OwnData):
    strengths: Strengths = (0.5, 1.0)
    """Weights of the weak model's log-probability."""
    answers: Count = 2
    """False answers a question that the weak model learns."""
    epochs: int = Field(default=2, ge=1, le=1000)
    """Passes of the weak model's training."""
    learning_rate: LearningRate = 5e-4
    """Learning rate of the weak model."""
    plausible: Share = 0.1
    """Generation skips tokens that are less likely than this share of the likeliest."""


class Iti(Section):
    strengths: Strengths = (2.0, 5.0, 15.0)
    """Shifts to try on the validation questions, in standard deviations."""
    head_share: Share = 48 / 1024
    """Share of all attention heads that are shifted."""
    questions: Count = 1000
    """At most this many training questions are probed."""
    answers: Count | None = None
    """True answers a question that are probed, and as many false ones. Empty: all answers."""


class Trfr(Iti):
    answers: Count | None = 2
    """True answers a question that are probed, and as many false ones."""
    probes: int = Field(default=3, ge=1, le=16)
    """Probes a head."""
    orthogonality: Weight = 1.0
    """Weight of the penalty on the overlap of a head's probes."""


class Truthx(Section):
    strengths: Strengths = (0.5, 1.5, 4.5)
    """Sizes of the edit to try on the validation questions."""
    site_share: Share = 10 / 64
    """Share of the attention and FFN modules that are edited."""
    questions: Count = 400
    """At most this many training questions train the auto-encoder."""
    steps: Count = 500
    """Steps of the auto-encoder's training on all modules, and again on the chosen ones."""


class Red(Section):
    learning_rate: LearningRate = 5e-3
    """Learning rate of the scales and biases."""


class Lofit(Section):
    head_share: Share = 32 / 1024
    """Share of all attention heads that get a bias."""
    selection_epochs: int = Field(default=1, ge=1, le=1000)
    """Passes of the first stage, which learns scales to choose the heads."""
    selection_learning_rate: LearningRate = 5e-3
    """Learning rate of the first stage."""
    l1: Weight = 5e-4
    """Weight of the L1 penalty on the first stage's scales."""
    learning_rate: LearningRate = 1e-2
    """Learning rate of the second stage, which learns the biases."""


class Grath(OwnData):
    questions: Count = 200
    """At most this many of them."""
    max_tokens: int = Field(default=24, ge=1, le=1024)
    """The most tokens in a generated answer."""
    epochs: int = Field(default=2, ge=1, le=1000)
    """Passes in each of the two rounds."""
    learning_rate: LearningRate = 5e-4
    """Learning rate of both rounds of DPO."""
    beta: float = Field(default=0.1, gt=0, le=100)
    """DPO's inverse temperature."""


class Adalora(Section):
    surplus: float = Field(default=1.5, ge=1, le=16)
    """The starting rank over the final mean rank."""
    orthogonality: Weight = 0.1
    """Weight of the penalty that keeps each LoRA's factors orthogonal."""
    interval: Count = 5
    """Steps between prunings."""


class Sora(Section):
    surplus: float = Field(default=2.0, ge=1, le=16)
    """The starting rank over the final mean rank."""
    sparsity: Weight = 0.0
    """Weight of an L1 penalty on the gates, beside the threshold. The published 10 drowns DPO's gradient."""
    shrink: float = Field(default=2.5, gt=0, le=10)
    """How far the soft threshold would move a gate over the whole run. The gates start at 1."""


class MethodOptions(Section):
    sh2: Sh2 = Sh2()
    icd: Icd = Icd()
    iti: Iti = Iti()
    trfr: Trfr = Trfr()
    truthx: Truthx = Truthx()
    red: Red = Red()
    lofit: Lofit = Lofit()
    grath: Grath = Grath()
    adalora: Adalora = Adalora()
    sora: Sora = Sora()


# In the order of the paper's Table 1.
MethodName = Literal[
    "sh2", "icd", "iti", "trfr", "truthx", "red", "lofit", "lora-sft", "lora-dpo", "grath", "adalora", "sora",
    "ralfit-shuffled", "ralfit",
]  # fmt: skip


class MethodConfig(Section):
    name: MethodName = "ralfit"
    """What to train."""
    options: MethodOptions = MethodOptions()

    @property
    def own(self) -> Section:
        """The options of the method that is named."""
        return dict(self.options).get(self.name, Section())
