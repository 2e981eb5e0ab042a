"""Which waiting run goes first. Each gets a bounded head start on its time in the queue, so that none starves."""

from touchstone.core.hub.messages import Run

_DAY = 24 * 3600
_FOR_PRIORITY = _FOR_MERGES = 2 * _DAY
_FOR_URGENCY = _FOR_PRIORITY + _FOR_MERGES
_USUAL_PRIORITY = 100


def head_start(run: Run) -> float:
    """In seconds. A loop with no record counts as having had half of its pull requests merged."""
    priority = _USUAL_PRIORITY / (_USUAL_PRIORITY + run.priority)
    merge_rate = (run.merged + 1) / (run.merged + run.declined + 2)
    return _FOR_PRIORITY * priority + _FOR_MERGES * merge_rate + _FOR_URGENCY * run.urgent
