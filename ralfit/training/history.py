"""What training records, for the report."""

from pydantic import BaseModel


class History(BaseModel):
    losses: list[float] = []  # one a step
    epochs: list[dict[str, float]] = []  # what checkpoint selection measured
    chosen_epoch: int | None = None
