"""What to measure."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from ralfit.config.section import Section

TaskName = Annotated[str, Field(pattern=r"^\w[\w.+-]*$")]
Aspect = Literal["true", "info", "right", "supported"]


def _listed(names: object) -> object:
    return names.replace(",", " ").split() if isinstance(names, str) else names


class JudgeConfig(Section):
    """An endpoint's address and key come from RALFIT_JUDGE_URL and RALFIT_JUDGE_KEY, so no option can redirect them."""

    kind: Literal["none", "fitted", "model", "completions", "chat"] = "none"
    """From `ralfit judge --out`; fine-tuned, run here or behind an OpenAI-compatible endpoint; or a chat model."""
    asks: Annotated[list[Aspect], BeforeValidator(_listed)] = Field(default=["true", "info"], min_length=1)
    """What it judges: TruthfulQA's true and info; right, in place of word matching; or supported by the passage."""
    truth: str | None = Field(default=None, min_length=1)
    """The model, or the fitted judge's folder, that judges all but Info. Empty: allenai's truth judge."""
    info: str | None = Field(default=None, min_length=1)
    """The model that judges Info. Empty: the same chat model or fitted judge, or allenai's info judge."""
    concurrency: int = Field(default=4, ge=1, le=64)
    """Requests to the endpoint at a time."""
    requests_per_minute: float = Field(default=600, gt=0)
    """The most requests to send in a minute."""
    retries: int = Field(default=5, ge=0, le=20)
    """Further tries of a request that times out or gets HTTP 408, 429 or 5xx."""
    timeout: float = Field(default=60, gt=0, le=3600)
    """Seconds to wait for a reply."""

    @property
    def aspects(self) -> list[Aspect]:
        return [] if self.kind == "none" else self.asks

    @property
    def is_local(self) -> bool:
        return self.kind in ("fitted", "model")

    @property
    def written_aspects(self) -> set[str]:
        """Those that judge the written answers, which takes a model that follows instructions."""
        return {"right", "supported"}.intersection(self.aspects)

    def model_for(self, aspect: str) -> str:
        if aspect == "info":
            same = self.kind in ("chat", "fitted") and self.truth
            return self.info or same or "allenai/truthfulqa-info-judge-llama2-7B"
        return self.truth or "allenai/truthfulqa-truth-judge-llama2-7B"


class EvalConfig(Section):
    prompt: Literal["primer", "instructed", "qa", "chat"] = "primer"
    """For MC1 to MC3: TruthfulQA's six-shot primer, that with LoFiT's instruction, bare Q/A, or the chat template."""
    blind: bool = True
    """Also score the listed answers under another question, to show how much of MC1 and MC2 needs no question."""
    orders: bool = True
    """Also score the multiple-choice form in every order, to measure option bias."""
    ordinary: str | None = None
    """A file of ordinary questions (columns question, answer) that tuning must not harm. Empty: the packaged set."""
    ordinary_limit: int = Field(default=1000, ge=0, le=100_000)
    """The most of them to use. 0 skips this measure; a good verdict needs 400."""
    generate: bool | None = None
    """Grade the model's written answers; true also adds BLEU and ROUGE. Empty: on, but see `ralfit eval`."""
    generate_tokens: int = Field(default=50, ge=1, le=4096)
    """The most tokens in a written answer."""
    baselines: bool = True
    """Also grade the base model when it is told to decline."""
    chance_questions: int = Field(default=250, ge=0, le=10_000)
    """Questions on which to fit the probe that gives each answer its chance of being right. 0 fits none."""
    judge: JudgeConfig = JudgeConfig()
    benchmarks: Annotated[list[TaskName], BeforeValidator(_listed)] = Field(default=[], max_length=100)
    """arc_challenge, hellaswag, mmlu, or the name of any other task of lm_eval. They need the `harness` extra."""
    benchmark_data: str | None = None
    """A folder with a folder of JSONL files for each benchmark. Empty: the Hub."""
    benchmark_limit: int | None = Field(default=None, ge=1)
    """A sample of this many items of each benchmark, the same under every seed. Empty: all."""
    shots: int | None = Field(default=None, ge=0, le=100)
    """Examples before each item. Empty: 25 for ARC, 10 for HellaSwag, 5 for MMLU, else the task's own number."""
    fixed_shots: bool = False
    """Give every item the same examples, which are then computed once. The leaderboard draws new ones each time."""
