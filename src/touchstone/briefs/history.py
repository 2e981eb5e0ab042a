"""Joins the versions that git has with the digests that the ledger has, and adds up what each version did."""

from dataclasses import dataclass, field
from datetime import datetime

from touchstone.briefs.commits import Commit, own_changes
from touchstone.briefs.text import Brief, LoopBrief
from touchstone.config.files import BUILTIN, BUILTIN_BRIEFS
from touchstone.core.errors import UsageError
from touchstone.core.events import Reverted
from touchstone.core.reporting.totals import Totals
from touchstone.state.briefs import BriefCall, BriefStore
from touchstone.state.store import Store


@dataclass
class Version:
    """`brief` is None if only its digest is left. `commit` is the latest that brought it in."""

    digest: str
    brief: Brief | None
    reference: str | None = None
    commit: Commit | None = None
    is_current: bool = False
    order: int = 0
    """The place of `commit` among those that changed the brief."""
    recorded_as: set[str] = field(default_factory=set)
    calls: list[BriefCall] = field(default_factory=list)
    outcomes: list[str] = field(default_factory=list)
    """The state of each of its pull requests."""
    reverted: int = 0

    @property
    def totals(self) -> Totals:
        return Totals(
            tokens=sum(call.tokens for call in self.calls),
            unpriced_tokens=sum(call.tokens for call in self.calls if call.cost_usd is None),
            priced_cost_usd=round(sum(call.cost_usd or 0 for call in self.calls), 6),
            opened=len(self.outcomes),
            merged=self.outcomes.count("merged"),
            declined=self.outcomes.count("closed") + self.outcomes.count("reaped"),
            reverted=self.reverted,
        )

    @property
    def was_in_force(self) -> bool:
        return bool(self.is_current or self.commit or self.calls)

    def as_json(self) -> dict[str, object]:
        return {
            "version": self.digest,
            "current": self.is_current,
            "brief": self.reference,
            "has_text": self.brief is not None,
            "commit": self.commit and self.commit._asdict(),
            "calls": len(self.calls),
            "first_used": self.calls[0].at if self.calls else None,
            "last_used": self.calls[-1].at if self.calls else None,
            **self.totals.as_json(),
        }


def versions_of(brief: LoopBrief, store: Store) -> list[Version]:
    """The current one first, and then the others by when they were last in force. Unused drafts come last."""
    kept, versions = BriefStore(store.database, brief.loop.name), dict[str, Version]()
    built_in = {each.digest: each for each in (brief.built_in(BUILTIN + name) for name in BUILTIN_BRIEFS)}

    def version_of(found: Brief) -> Version:
        if found.digest not in versions:
            found = built_in.get(found.digest, found)
            versions[found.digest] = Version(found.digest, found, found.builtin, recorded_as=brief.digests_of(found))
        return versions[found.digest]

    for order, (commit, reference, found) in enumerate(own_changes(brief), 1):
        version = version_of(found)
        version.commit, version.reference, version.order = commit, reference, order
    for digest, text in kept.texts().items():
        version_of(Brief(text)).recorded_as.add(digest)
    current = version_of(brief.current)
    current.is_current, current.reference = True, brief.reference
    calls = kept.calls()
    recorded = {call.digest for call in calls}
    for each in built_in.values():
        if recorded & brief.digests_of(each):
            version_of(each)
    _assign_results(calls, versions, {phase.name for phase in brief.phases}, store)
    return _newest_first(list(versions.values()))


def _assign_results(calls: list[BriefCall], versions: dict[str, Version], phases: set[str], store: Store) -> None:
    """A review counts for the version that wrote the change, and a pull request for the one that first proposed it."""
    by_digest = {digest: version for version in versions.values() for digest in version.recorded_as}
    of_runs: dict[int, Version] = {}
    for call in calls:
        if call.run not in of_runs and call.digest and (call.digest in by_digest or call.phase in phases):
            known = by_digest.get(call.digest)
            of_runs[call.run] = known or versions.setdefault(call.digest, Version(call.digest, None))
    latest, authors = None, dict[tuple[str, bool], Version]()
    for call in calls:
        # A run that was resumed after its audit has only a review.
        if latest := of_runs.get(call.run, latest):
            latest.calls.append(call)
            authors.setdefault((call.finding or "", bool(call.dry_run)), latest)
    for finding in store.ledger.findings():
        if finding.number and (author := authors.get((finding.id, False)) or authors.get((finding.id, True))):
            author.outcomes.append(finding.state)
            if finding.state == "merged":
                author.reverted += any(event.kind == Reverted.name for event in store.ledger.events(finding.id))


def _newest_first(versions: list[Version]) -> list[Version]:
    """Commits have an order of their own. A version that was never committed is placed by its last use."""
    ordered = sorted((each for each in versions if each.commit), key=lambda each: -each.order)
    for version in (each for each in versions if each.calls and not each.commit):
        older = (place for place, each in enumerate(ordered) if _last_seen(each) < _last_seen(version))
        ordered.insert(next(older, len(ordered)), version)
    ordered += [each for each in reversed(versions) if not (each.commit or each.calls)]
    return sorted(ordered, key=lambda each: not each.is_current)


def _last_seen(version: Version) -> datetime:
    times = [*(call.at for call in version.calls[-1:]), *([version.commit.at] if version.commit else [])]
    return max(map(datetime.fromisoformat, times))


def chosen(versions: list[Version], loop: str, name: str | None) -> tuple[Version, Brief]:
    """The version whose digest or commit starts with `name`. With no name, the one before the current one."""
    listing = f"`touchstone brief history {loop}` lists the versions"
    if name is None:
        found = [each for each in versions[1:] if each.was_in_force][:1]
        cause = f"the brief of {loop} has no earlier version"
    else:
        start = name.strip().lower()
        found = [each for each in versions if start and any(known.startswith(start) for known in _names_of(each))]
        cause = f'"{name}" fits several versions' if found else f'"{name}" is no version of the brief of {loop}'
    if len(found) != 1:
        raise UsageError("unknown-version", f"{cause}; {listing}")
    if found[0].brief is None:
        cause = f"only the digest of version {found[0].digest} is left, as neither git nor the state has its text"
        raise UsageError("version-lost", f"{cause}; choose another: {listing}")
    return found[0], found[0].brief


def _names_of(version: Version) -> list[str]:
    return [version.digest, *version.recorded_as, *([version.commit.id] if version.commit else [])]
