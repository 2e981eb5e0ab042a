"""Decides a loop's level by going through its evidence in order."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from touchstone.core.autonomy import bound
from touchstone.core.autonomy.levels import THRESHOLDS, Level, Standing, lowest, step

REJECTIONS_IN_A_ROW = 3


class Terms(NamedTuple):
    """The loop's settings from this point on. `author` is a digest of its models and briefs."""

    author: str
    start: Level
    ceiling: Level


class Verdict(NamedTuple):
    """A later verdict on the same change takes the place of this one."""

    change: str
    author: str
    accepted: bool


class Harm(NamedTuple):
    """A merged change was reverted, or broke the default branch. `author` is None if this state did not make it."""

    change: str
    author: str | None
    what: str


Evidence = Terms | Verdict | Harm


@dataclass
class _Verdicts:
    by_change: dict[str, bool] = field(default_factory=dict)
    totals: Counter[bool] = field(default_factory=Counter)

    def put(self, change: str, accepted: bool) -> None:
        if change in self.by_change:
            self.totals[self.by_change[change]] -= 1
        self.by_change[change] = accepted
        self.totals[accepted] += 1

    @property
    def counts(self) -> tuple[int, int]:
        return self.totals[True], self.totals[False]


@dataclass
class _Record:
    """One author's level and verdicts. To go up a level, both sets of verdicts must clear its threshold.

    With `recent` alone, each drop would give another chance to go up by luck. With `whole` alone, many earlier
    acceptances would undo a drop at once.
    """

    level: Level
    why: str
    on_probation: bool = False
    whole: _Verdicts = field(default_factory=_Verdicts)
    recent: _Verdicts = field(default_factory=_Verdicts)
    rejections: int = 0


class Ladder:
    """Tracks a loop's level as it takes in evidence.

    `is_history_lost` means that the loop had pull requests before this state folder existed. The level never drops
    below `floor`.
    """

    def __init__(self, terms: Terms, *, is_history_lost: bool = False, floor: Level = "shadow") -> None:
        self._terms, self._floor = terms, floor
        self._records = {terms.author: _Record(terms.start, "it starts there")}
        if is_history_lost:
            self._records[terms.author] = self._probation(terms.start, "this state lacks its earlier record")

    @property
    def level(self) -> Level:
        return lowest(self._record.level, self._terms.ceiling)

    @property
    def _record(self) -> _Record:
        return self._records[self._terms.author]

    def take(self, evidence: Evidence) -> None:
        if isinstance(evidence, Terms):
            self._take_terms(evidence)
        elif isinstance(evidence, Verdict):
            self._take_verdict(evidence)
        else:
            self._take_harm(evidence)

    def _take_terms(self, terms: Terms) -> None:
        before, level = self._terms, self.level
        self._terms = terms
        if lowest(terms.start, before.start) != before.start:
            # An earlier model or brief may come back, and must not keep a level that only the old start gave it.
            for record in self._records.values():
                if lowest(record.level, terms.start) != record.level:
                    self._start_again(record)
        if terms.author not in self._records:
            self._records[terms.author] = self._probation(level, "its model or brief is new")
        elif terms.start != before.start:
            self._start_again(self._record)
        elif terms.ceiling != before.ceiling:
            self._climb(self._record)

    def _start_again(self, record: _Record) -> None:
        record.level, record.why, record.on_probation = self._terms.start, "a person set its start there", False
        while self._climb(record):
            pass

    def _probation(self, level: Level, cause: str) -> _Record:
        return _Record(lowest(level, self._terms.start, "draft"), f"it is on probation, as {cause}", on_probation=True)

    def _take_verdict(self, verdict: Verdict) -> None:
        record = self._records[verdict.author]
        if record.whole.by_change.get(verdict.change) == verdict.accepted:
            return
        record.whole.put(verdict.change, verdict.accepted)
        record.recent.put(verdict.change, verdict.accepted)
        record.rejections = 0 if verdict.accepted else record.rejections + 1
        if verdict.accepted:
            self._climb(record)
        elif record.rejections == REJECTIONS_IN_A_ROW:
            self._drop(record, f"{REJECTIONS_IN_A_ROW} changes in a row were declined")

    def _take_harm(self, harm: Harm) -> None:
        if harm.author:
            self._records[harm.author].whole.put(harm.change, False)
        for author in {harm.author or self._terms.author, self._terms.author}:
            self._drop(self._records[author], harm.what)

    def _climb(self, record: _Record) -> bool:
        higher = lowest(step(record.level, 1), self._terms.ceiling)
        if lowest(higher, record.level) == higher:
            return False
        if not all(bound.clears(*each.counts, THRESHOLDS[higher]) for each in (record.whole, record.recent)):
            return False
        record.level, record.on_probation = higher, False
        record.why = f"the lower bound of its acceptance rate reached {THRESHOLDS[higher]:.0%}"
        return True

    def _drop(self, record: _Record, why: str) -> None:
        level = lowest(record.level, self._terms.ceiling)
        record.level = level if level == self._floor else step(level, -1)
        record.why, record.recent, record.rejections = why, _Verdicts(), 0

    def standing(self) -> Standing:
        record, ceiling = self._record, self._terms.ceiling
        higher = None if self.level == ceiling else step(self.level, 1)
        counts = (record.whole.counts, record.recent.counts)
        return Standing(
            level=self.level,
            ceiling=ceiling,
            why=record.why if record.level == self.level else "its settings allow no more",
            accepted=counts[0][0],
            declined=counts[0][1],
            lower_bound=min(bound.lower_bound(*each) for each in counts),
            on_probation=record.on_probation,
            next_level=higher,
            acceptances_needed=max(1, *(bound.acceptances_needed(*each, THRESHOLDS[higher]) for each in counts))
            if higher
            else 0,
        )


def decide(evidence: Iterable[Evidence], *, is_history_lost: bool = False, floor: Level = "shadow") -> Ladder:
    """`evidence` is oldest first, and starts with the loop's first terms."""
    first, *rest = evidence
    assert isinstance(first, Terms)
    ladder = Ladder(first, is_history_lost=is_history_lost, floor=floor)
    for each in rest:
        ladder.take(each)
    return ladder
