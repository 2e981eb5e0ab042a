"""The time, in whole UTC seconds."""

import time
from datetime import UTC, datetime


def now() -> datetime:
    return datetime.fromtimestamp(int(time.time()), UTC)
