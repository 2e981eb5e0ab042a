"""scorecard.json: each indicator's grade, and what decided it."""

import math
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

SCORECARD = "scorecard.json"
AUDIT = "audit.yaml"
Source = Literal["estimate", "worst_stratum", "calibration", "replicate_variance", "paired_difference"]
PointCondition = Literal["greater_equal", "greater_than", "less_equal", "less_than", "equal_to"]
IntervalCondition = Literal["greater_equal_ci_lower", "less_equal_ci_upper", "threshold_crossed_by_interval"]
Verdict = Literal["graded", "indeterminate", "ungraded"]
CeilingReason = Literal["access_tier", "summary_only"]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class MetricRef(Record):
    """Which figure to grade. `keys`, `min_n` and `higher_is_better` are for `worst_stratum`."""

    source: Source = "estimate"
    name: str = Field(min_length=1)
    pack_id: str | None = None
    stratum: dict[str, str] = {}
    bundle: Literal["this", "prior"] = "this"
    keys: list[str] = []
    min_n: int = Field(default=30, ge=1)
    higher_is_better: bool = True

    @model_validator(mode="after")
    def _difference_is_of_both(self) -> Self:
        if self.source == "paired_difference" and self.bundle == "prior":
            raise ValueError("a paired_difference is always this run minus the prior one; remove the key `bundle`")
        return self


class Rule(Record):
    level: str = Field(min_length=1)
    condition: Literal[PointCondition, IntervalCondition]
    threshold: float
    description: str | None = None

    @field_validator("threshold")
    @classmethod
    def _is_a_number(cls, threshold: float) -> float:
        if math.isnan(threshold):
            raise ValueError("should be a number")
        return threshold


class AuditResponse(Record):
    level: str = Field(min_length=1)
    evidence: str = Field(min_length=1)


class Difference(Record):
    """How the interval of a change since the prior run was made."""

    comparison: Literal["paired", "unpaired"]
    reason: str
    estimator: str
    parameters: dict[str, JsonValue] = {}
    reference: str


class Measured(Record):
    """`value` is None where there were no rows to measure."""

    ref: MetricRef
    value: float | None
    low: float | None = None
    high: float | None = None
    n: int
    stratum: dict[str, str] = {}
    summary_only: bool = False
    difference: Difference | None = None


class GradedIndicator(Record):
    """An indeterminate one has no `level`. Its `between` has two levels, or one if the other choice is no grade."""

    id: str
    name: str | None = None
    verdict: Verdict
    level: str | None = None
    uncapped_level: str | None = None
    between: list[str] = []
    ceiling: str | None = None
    ceiling_reason: CeilingReason | None = None
    rule: Rule | None = None
    reason: str | None = None
    value: float | None = None
    expression: str | None = None
    measured: list[Measured] = []
    audit: AuditResponse | None = None


class Scorecard(Record):
    touchstone_version: str
    score_card_name: str
    access_tier: str
    levels: list[str]
    plan_sha256: str | None = None
    prior_plan_sha256: str | None = None
    audit_name: str | None = None
    audit_assessor: str | None = None
    audit_sha256: str | None = None
    indicators: list[GradedIndicator]
