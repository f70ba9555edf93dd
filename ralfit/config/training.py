"""The options of probing, rank allocation and training."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from ralfit.config.section import Section

SMALL_WIDTH = 1024  # the defaults were tuned on models up to this hidden size

TrlLoss = Literal[
    "sigmoid", "hinge", "ipo", "exo_pair", "nca_pair", "robust", "bco_pair", "sppo_hard",
    "aot", "aot_unpaired", "apo_zero", "apo_down", "discopop", "sft", "sigmoid_norm", "udpo",
]  # fmt: skip


class ProbeConfig(Section):
    kind: Literal["mlp", "logistic", "mlp-normed", "logistic-normed"] = "mlp"
    """Scikit-learn's default MLP or logistic regression; the normed forms standardise each feature first."""
    answers: int = Field(default=2, ge=1, le=100)
    """At most this many true answers a question, and as many false ones."""
    controls: bool = True
    """Also probe shuffled labels and a second split, to show how much of the result is noise."""


class AllocateConfig(Section):
    mean_rank: int = Field(default=4, ge=1, le=256)
    """The budget: the ranks sum to this times the number of adapted modules."""
    sharpness: float = Field(default=1.0, ge=0, le=100)
    """Rank is proportional to correlation to this power. 0 gives uniform ranks."""
    skip_lowest: float = Field(default=0.34, ge=0, lt=1)
    """This share of the layers, from the input up, gets no adapter and so needs no backward pass."""
    targets: Literal["od", "qv", "vu", "all"] = "all"
    """Matrices to adapt: output + down, query + value, value + up, or all of a module's."""
    reward_below_chance: bool = False
    """Count accuracy below 0.5 as correlation, as the paper's formula does."""

    @property
    def roles(self) -> str:
        """A letter for each kind of matrix to adapt."""
        return "qkvogud" if self.targets == "all" else self.targets


class TrainConfig(Section):
    adapter: str | None = None
    """A LoRA adapter's folder to continue from, as --adapter gives it. Its ranks are kept. Empty: a new adapter."""
    own_answers: bool = True
    """Learn from the model's own graded answers to answer rightly or decline. Off: only from listed false answers."""
    wrong_price: float | None = Field(default=None, ge=0, le=1000)
    """How many right answers it is worth to avoid a wrong one. Empty: the fewest wrong ones that lose no right ones."""
    decline_probe: bool = True
    """After training, fit a linear probe that tells when to decline, and write it into the adapter."""
    sft_epochs: int = Field(default=2, ge=1, le=1000)
    """Passes of the supervised warm-up on right answers and declines."""
    prompt: Literal["qa", "primer", "lofit", "chat"] = "primer"
    """How listed answers are shown: bare Q/A, under the six-shot primer, LoFiT's one line, or the chat template."""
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
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    """AdamW's peak learning rate. Empty: 0.002 up to a hidden size of 1,024, and half that for each doubling."""
    epochs: int = Field(default=3, ge=1, le=1000)
    """Passes over the questions that list false answers."""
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
    trl_loss: TrlLoss = "sigmoid"
    """DPOTrainer's loss_type."""

    @property
    def start(self) -> Path | None:
        return Path(self.adapter) if self.adapter else None

    def peak_rate(self, width: int) -> float:
        """Adam moves each weight by about the rate, so one step changes a wider matrix's output more."""
        return self.learning_rate or 2e-3 * min(1, SMALL_WIDTH / width)

    @property
    def probe_prompt(self) -> str:
        """Probes read the question and its answer alone, as in the paper."""
        return "qa" if self.prompt == "primer" else self.prompt
