"""`environment.json`: what a run ran on, how its packs were contained, and what they cost."""

import json

from pydantic import BaseModel

ENVIRONMENT = "environment.json"


class PackCost(BaseModel):
    """`totals` adds up each key of the rows' `cost`, and `items_costed` counts the rows that had any."""

    pack_id: str
    units: int = 0
    wall_seconds: float = 0.0
    items: int = 0
    items_costed: int = 0
    totals: dict[str, float] = {}


class Cost(BaseModel):
    wall_seconds: float
    packs: list[PackCost] = []


class Environment(BaseModel):
    """`egress_enforced` is None when no pack declared a host, and False when any had the whole network."""

    touchstone_version: str
    python: str
    platform: str
    backend: str
    isolation: str
    plan_hash: str
    image_digests: list[str] = []
    proxy_digests: list[str] = []
    egress_enforced: bool | None = None
    cost: Cost | None = None

    def to_bytes(self) -> bytes:
        return json.dumps(self.model_dump(), indent=2, sort_keys=True).encode() + b"\n"
