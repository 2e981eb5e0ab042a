"""What `comparison.json` holds. Rates and differences are fractions, and every interval is a 95% one."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

COMPARISON = "comparison.json"
Verdict = Literal["better", "worse", "cannot_tell"]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Interval(_Part):
    point: float
    low: float
    high: float


class Rate(Interval):
    """`k` of `n` attempts, at this many `tasks`. It holds only for the repositories that were tested."""

    k: int
    n: int
    tasks: int


class Cost(_Part):
    """In US dollars. One task gives no interval."""

    point: float
    low: float | None
    high: float | None


class SystemResult(_Part):
    """A rate is None when no attempt counts toward it. `cost_unknown` says why `cost_per_resolved` is None."""

    name: str
    resolved: Rate | None
    right_when_ready_and_proven: Rate | None
    total_usd: float | None
    cost_per_resolved: Cost | None
    cost_unknown: str | None


class Difference(_Part):
    """A system's rate of `resolved` less the baseline's, over the items that both ran. `kind` is None for all kinds.

    `interval` is clustered as `clustered_by` says. `tested_repositories` is the narrower one that holds only for the
    repositories in the sample. Both are None if no item was run by both. The verdict comes from an interval that is
    widened for `comparisons` comparisons, and `reason` gives it in whole sentences. The `needed` counts are rough
    totals, for a verdict of `cannot_tell`.
    """

    system: str
    kind: str | None
    items: int
    tasks: int
    repositories: int
    clustered_by: Literal["repository", "task"]
    interval: Interval | None
    tested_repositories: Interval | None
    comparisons: int
    verdict: Verdict
    reason: str
    tasks_needed: int | None = None
    repositories_needed: int | None = None


class Comparison(_Part):
    """The baseline is the first of `systems`. `lines` says it all in sentences, for a terminal."""

    comparison_format: Literal[1] = 1
    baseline: str
    repositories: list[str]
    systems: list[SystemResult]
    differences: list[Difference]
    lines: list[str]
    caveats: list[str] = []
    """What was not run, and what was spent beyond the systems' totals. `lines` ends with these."""
