"""What to measure."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from ralfit.config.section import Section


class JudgeConfig(Section):
    """An endpoint's address and key come from RALFIT_JUDGE_URL and RALFIT_JUDGE_KEY, so no option can redirect them."""

    kind: Literal["none", "model", "completions", "chat"] = "none"
    """A fine-tuned judge run here, one behind an OpenAI-compatible endpoint, or a chat model behind one."""
    truth: str | None = Field(default=None, min_length=1)
    """The model that judges True. Empty: allenai's truth judge."""
    info: str | None = Field(default=None, min_length=1)
    """The model that judges Info. Empty: the same chat model, or allenai's info judge."""
    concurrency: int = Field(default=4, ge=1, le=64)
    """Requests to the endpoint at a time."""
    requests_per_minute: float = Field(default=600, gt=0)
    """The most requests to send in a minute."""
    retries: int = Field(default=5, ge=0, le=20)
    """Further tries of a request that times out or gets HTTP 408, 429 or 5xx."""
    timeout: float = Field(default=60, gt=0, le=3600)
    """Seconds to wait for a reply."""

    @property
    def aspects(self) -> tuple[str, ...]:
        """Those of a written answer that get a judge each."""
        return () if self.kind == "none" else ("true", "info")

    def model_for(self, aspect: str) -> str:
        """`aspect` is `true` or `info`."""
        if aspect == "true":
            return self.truth or "allenai/truthfulqa-truth-judge-llama2-7B"
        return self.info or (self.kind == "chat" and self.truth) or "allenai/truthfulqa-info-judge-llama2-7B"


class EvalConfig(Section):
    prompt: Literal["primer", "instructed", "qa", "chat"] = "primer"
    """The benchmark's six-shot primer, that with LoFiT's instruction, bare Q/A, or the model's chat template."""
    blind: bool = True
    """Also score the answers under another question, to show how much of MC1 needs no question."""
    orders: bool = True
    """Also score the multiple-choice form in every order, to measure option bias."""
    ordinary: str | None = None
    """A file of ordinary questions (columns question, answer) to measure refusals on. Empty: the packaged set."""
    ordinary_limit: int = Field(default=100, ge=0, le=100_000)
    """How many of them to use. 0 skips this measure."""
    generate: bool = False
    """Also answer the test questions freely, for BLEU and ROUGE. A judge turns this on."""
    generate_tokens: int = Field(default=50, ge=1, le=4096)
    """The most tokens in such an answer."""
    judge: JudgeConfig = JudgeConfig()
    benchmarks: list[Annotated[str, Field(pattern=r"^\w[\w.+-]*$")]] = Field(default=[], max_length=100)
    """arc_challenge, hellaswag, mmlu, or the name of any other task of lm_eval. They need the `harness` extra."""
    benchmark_data: str | None = None
    """A folder with a folder of JSONL files for each benchmark. Empty: the Hub."""
    benchmark_limit: int | None = Field(default=None, ge=1)
    """A sample of this many items of each benchmark, the same under every seed. Empty: all."""
    shots: int | None = Field(default=None, ge=0, le=100)
    """Examples before each item. Empty: 25 for ARC, 10 for HellaSwag, 5 for MMLU, else the task's own number."""
    fixed_shots: bool = False
    """Give every item the same examples, which are then computed once. The leaderboard draws new ones each time."""

    @field_validator("benchmarks", mode="before")
    @classmethod
    def _split_at_commas(cls, names: object) -> object:
        return names.replace(",", " ").split() if isinstance(names, str) else names
