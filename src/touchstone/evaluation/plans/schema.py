"""A plan, which says what to run against what, and the manifest in which a pack says what it needs."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

BUILT_IN = "builtin:repairs"
MAX_REPLICATES = 1000
# A name whose last part is a number is read as an IP address.
_HOST_NAME = re.compile(
    r"([a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9])?\.)*(?!(\d+|0x[0-9a-f]*)$)[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
)


def _host_name(text: str) -> str:
    if len(text) > 253 or not text.isascii() or not _HOST_NAME.fullmatch(text.lower()):
        raise ValueError('should be a host name like "api.example.com", with no scheme, port, wildcard or IP address')
    return text


HostName = Annotated[str, AfterValidator(_host_name)]
PackId = Annotated[str, Field(pattern=r"^[a-z0-9_]{1,32}$")]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class System(Strict):
    type: str
    params: dict[str, Any] = {}


class Pack(Strict):
    """`systems` maps the manifest's names for systems to the plan's."""

    id: PackId
    image: str
    systems: dict[str, str] = {}
    params: dict[str, Any] = {}
    replicates: int = Field(default=1, ge=1, le=MAX_REPLICATES)

    @property
    def built_in(self) -> bool:
        return self.image == BUILT_IN


class Plan(Strict):
    plan_name: str
    access_tier: str
    seed: int | None = None
    systems: dict[str, System]
    packs: list[Pack]

    def systems_of(self, pack: Pack) -> dict[str, System]:
        """By the manifest's names, without those that the plan does not define."""
        return {role: self.systems[name] for role, name in pack.systems.items() if name in self.systems}


class SystemInput(Strict):
    name: str
    type: str | list[str]
    required: bool = True
    description: str | None = None


class Parameter(Strict):
    name: str
    type: str
    required: bool = False
    description: str | None = None


class Stratum(Strict):
    name: str
    values: list[str] | None = None


class Network(Strict):
    egress: list[HostName] = []


class Resources(Strict):
    memory_mb: int = Field(default=2048, ge=64)
    cpus: float = Field(default=2.0, gt=0)
    pids: int = Field(default=512, ge=16)


class Manifest(Strict):
    name: str
    version: str
    description: str | None = None
    input_systems: list[SystemInput] = []
    input_schema: list[Parameter] = []
    emits_items: bool = True
    calibrates: str | None = None
    locale: list[str] = []
    strata: list[Stratum] = []
    network: Network = Field(default_factory=Network)
    resources: Resources = Field(default_factory=Resources)
