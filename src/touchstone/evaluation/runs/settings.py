"""What the operator decides about packs in containers. None of it is in the lock."""

from collections.abc import Mapping
from dataclasses import dataclass, field

TIMEOUT_SECONDS = 24 * 3600
OUTPUT_MB = 2048


@dataclass(frozen=True)
class Containment:
    """`routes` sends a declared host to one address and port. `variables` go into every pack's environment."""

    allow_unenforced_egress: bool = False
    timeout_seconds: int = TIMEOUT_SECONDS
    output_mb: int = OUTPUT_MB
    routes: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
