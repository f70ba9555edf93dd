"""What training records, for the report."""

from pydantic import BaseModel


class Balance(BaseModel):
    """Counts of validation answers: the base model's, and those expected of the adapter at the chosen balance."""

    questions: int
    base_right: int
    base_wrong: int
    right: int
    wrong: int
    shift: float  # nats added to the decline's first token; above 0 the model declines more
    probe: float = 0  # the strength, from 0 to 1, with which the decline probe is written


class History(BaseModel):
    losses: list[float] = []  # one a step
    epochs: list[dict[str, float]] = []  # what checkpoint selection measured
    chosen_epoch: int | None = None
    balance: Balance | None = None
