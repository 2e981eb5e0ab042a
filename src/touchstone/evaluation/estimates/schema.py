"""What `estimates.json` holds."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

ESTIMATES = "estimates.json"
# The cell of rows that lack a stratum key.
UNSET = "(unset)"


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Estimate(_Part):
    """A rate, which has `k`, or a mean. `k` and `n` count rows; `point` gives each item the same weight.

    An empty `stratum` is the whole sample. `pack_id` is None where packs are pooled, or the rows name none.
    """

    metric: str
    stratum: dict[str, str] = Field(default_factory=dict)
    pack_id: str | None = None
    n: int = Field(ge=0)
    k: int | None = Field(default=None, ge=0)
    point: float | None
    low: float
    high: float
    estimator: str
    parameters: dict[str, Any] = Field(default_factory=dict)
    reference: str


class CalibrationBin(_Part):
    low: float
    high: float
    n: int
    mean_confidence: float
    accuracy: float


class Calibration(_Part):
    """`unscored` counts the rows that have the outcome and no confidence."""

    metric: str
    pack_id: str | None = None
    n: int
    ece: float | None
    unscored: int = 0
    bins: list[CalibrationBin] = Field(default_factory=list)
    estimator: str = "ece_equal_width"
    parameters: dict[str, Any] = Field(default_factory=dict)
    reference: str


class VarianceComponents(_Part):
    """The variance of one item's mean. More replicates shrink only `completion`."""

    completion: float
    item: float
    total: float
    trials: float
    items: int
    estimator: str = "anova_moment"
    reference: str


class ReplicateVariance(_Part):
    """`rates` has each replicate's successes and rows."""

    metric: str
    pack_id: str | None = None
    rates: dict[int, tuple[int, int]]
    mean: float | None
    sd: float | None
    spread: float | None
    unstable_items: int = 0
    repeated_items: int = 0
    components: VarianceComponents | None = None


class UncertaintyComponent(_Part):
    """`magnitude` is a standard error, in the figure's own unit."""

    source: str
    magnitude: float | Literal["unquantified"]
    method: str
    reference: str | None = None


class Uncertainty(_Part):
    metric: str
    pack_id: str | None = None
    point: float | None
    components: list[UncertaintyComponent]


class Assumption(_Part):
    name: str
    statement: str
    result: Literal["consistent", "violated", "not checked"]
    finding: str
    metric: str | None = None
    pack_id: str | None = None
    method: str | None = None
    parameters: dict[str, Any] = Field(default_factory=dict)
    reference: str | None = None


class Estimates(_Part):
    """`items` counts rows."""

    touchstone_version: str
    items: int
    packs: list[str] = Field(default_factory=list)
    pooled: bool = False
    grouped_by: list[str] = Field(default_factory=list)
    estimates: list[Estimate] = Field(default_factory=list)
    calibration: list[Calibration] = Field(default_factory=list)
    replicate_variance: list[ReplicateVariance] = Field(default_factory=list)
    uncertainty: list[Uncertainty] = Field(default_factory=list)
    assumptions: list[Assumption] = Field(default_factory=list)
