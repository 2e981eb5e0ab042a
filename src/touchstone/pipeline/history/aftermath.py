"""Finds out what became of merged changes: which were reverted, and which broke the default branch."""

import re
from collections.abc import Collection
from datetime import datetime, timedelta

from touchstone.core.answers import Value
from touchstone.core.events import BrokeDefaultBranch, Reverted
from touchstone.core.outcomes import FindingRecord
from touchstone.core.patches.test_paths import is_test_path
from touchstone.pipeline.history.lineage import Lineage, fetched_parent, is_ancestor, is_commit_id
from touchstone.ports.forge import ForgeReader
from touchstone.state.store import Store
from touchstone.system import clock
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror

_FACT = "merged-changes"
_WATCHED_FOR, _CHECKED_FOR = timedelta(days=90), timedelta(days=3)
_MOST_WATCHED, _MOST_TRIED = 100, 20
_REVERTS = re.compile(r"^This reverts (?:merge )?commit ([0-9a-f]{40,64})", re.MULTILINE)


class _Landing(Value):
    """The commit that brought a change to the default branch, if it was found, and what is known of it since."""

    commit: str | None = None
    paths: tuple[str, ...] = ()
    is_reverted: bool = False
    is_checked: bool = False
    is_red: bool = False


class _Watch(Value):
    """`seen` is the default branch's commit at the last look. `landings` are by pull request."""

    seen: str | None = None
    landings: dict[int, _Landing] = {}


def watched(store: Store) -> list[FindingRecord]:
    """The latest merged changes."""
    recent = (each for each in store.ledger.findings("merged") if each.number and _is_within(each, _WATCHED_FOR))
    return sorted(recent, key=lambda each: each.ended_at or "")[-_MOST_WATCHED:]


def is_fresh(finding: FindingRecord) -> bool:
    """Whether the checks on its merge are still read."""
    return _is_within(finding, _CHECKED_FOR)


def note_reverts(store: Store, mirror: Mirror, remote: Remote, base: str) -> None:
    """`base` is the default branch's commit, which the mirror has. Only changes whose files have changed are tried."""
    findings, watch = {each.number or 0: each for each in watched(store)}, _stored(store)
    if not findings or (watch.seen == base and findings.keys() <= watch.landings.keys()):
        return
    touched = set(mirror.changed_paths(watch.seen, base)) if watch.seen and mirror.resolve(watch.seen) else None
    landings, reverted = {}, []
    for number, finding in findings.items():
        known = landing = watch.landings.get(number)
        if landing is None or (landing.commit is None and is_fresh(finding)):
            landing = _find_landing(mirror, remote, finding, base)
        is_due = landing is not known or touched is None or not touched.isdisjoint(landing.paths)
        if is_due and not landing.is_reverted and _is_reverted(mirror, remote, finding, landing, base):
            landing = landing.model_copy(update={"is_reverted": True})
            reverted.append(finding)
        landings[number] = landing
    with store.transaction():
        for finding in reverted:
            store.ledger.append(Reverted(finding.loop, finding.id, base[:12]))
        store.ledger.set_fact(_FACT, _Watch(seen=base, landings=landings).model_dump_json())


def note_red_branch(store: Store, mirror: Mirror, forge: ForgeReader, base: str, loops: Collection[str]) -> None:
    """Call it after `note_reverts`. A check that already failed before the merge is not the change's fault."""
    watch = _stored(store)
    for finding in (each for each in watched(store) if each.loop in loops):
        landing = watch.landings.get(finding.number or 0)
        if not (landing and landing.commit) or landing.is_red or landing.is_reverted:
            continue
        is_recent = is_fresh(finding)
        if landing.is_checked and not is_recent:
            continue
        # CI may skip a commit that another soon followed.
        checks = forge.checks(landing.commit) or (forge.checks(base) if is_recent and base != landing.commit else [])
        failing = {check.name for check in checks if check.state == "failure"}
        if failing and (parent := mirror.resolve(f"{landing.commit}^")):
            failing -= {check.name for check in forge.checks(parent) if check.state == "failure"}
        now = landing.model_copy(update={"is_checked": not is_recent, "is_red": bool(failing)})
        if now != landing:
            watch = watch.model_copy(update={"landings": watch.landings | {finding.number: now}})
            with store.transaction():
                if failing:
                    store.ledger.append(BrokeDefaultBranch(finding.loop, finding.id, tuple(sorted(failing))))
                store.ledger.set_fact(_FACT, watch.model_dump_json())


def _stored(store: Store) -> _Watch:
    return _Watch.model_validate_json(store.ledger.fact(_FACT) or "{}")


def _is_within(finding: FindingRecord, time: timedelta) -> bool:
    return bool(finding.ended_at and clock.now() - datetime.fromisoformat(finding.ended_at) < time)


def _find_landing(mirror: Mirror, remote: Remote, finding: FindingRecord, base: str) -> _Landing:
    """The first commit that has the change, however it was merged. Not every forge says which commit that is."""
    head, trailer = finding.head or "", f"Touchstone-Finding: {finding.id}"
    if not is_commit_id(head):
        return _Landing()
    parent = fetched_parent(mirror, remote, head)
    if parent:
        paths = [f":(literal){path}" for path in mirror.changed_paths(parent, head)[:_MOST_TRIED]]
        chosen = [f"{parent}..{base}", "--", *paths]
    else:
        chosen = ["--fixed-strings", f"--grep={trailer}", base]
    for commit in mirror.git.text("rev-list", "--first-parent", "--reverse", *chosen).split()[:_MOST_TRIED]:
        if mirror.resolve(f"{commit}^") is None:
            continue
        is_named = trailer in mirror.message(commit).splitlines()
        if is_named or (parent and (is_ancestor(mirror, head, commit) or _has(mirror, remote, commit, head))):
            return _Landing(commit=commit, paths=tuple(mirror.changed_paths(f"{commit}^", commit)))
    return _Landing()


def _has(mirror: Mirror, remote: Remote, commit: str, change: str) -> bool:
    return Lineage(mirror, remote, change, change, commit).on_base == (mirror.tree_of(commit), [])


def _is_reverted(mirror: Mirror, remote: Remote, finding: FindingRecord, landing: _Landing, base: str) -> bool:
    """Whether a commit says so, or all of the change could be made again. Its tests may have been kept."""
    commit = landing.commit
    if commit is None or mirror.resolve(f"{commit}^") is None:
        return False
    if _is_said_to_be_reverted(mirror, finding, landing, base):
        return True
    paths = {path for path in landing.paths if not is_test_path(path)} or set(landing.paths)
    tree, conflicts = Lineage(mirror, remote, commit, commit, base).on_base
    again = _sizes(mirror, base, tree, paths)
    if not again or paths.intersection(conflicts) or again != _sizes(mirror, f"{commit}^", commit, paths):
        return False
    # A file that the change added could also be added again after it has moved.
    return paths.isdisjoint(
        mirror.git.paths("diff-tree", "-r", "-z", "--name-status", "-M", "--diff-filter=R", commit, base)
    )


def _is_said_to_be_reverted(mirror: Mirror, finding: FindingRecord, landing: _Landing, base: str) -> bool:
    """Whether a message says so. Git's names the commit; a forge's names the pull request, even after a squash."""
    commit, paths = str(landing.commit), [f":(literal){path}" for path in landing.paths[:_MOST_TRIED]]
    search = ("log", "--regexp-ignore-case", "--grep=revert", "--format=%B", f"{commit}..{base}")
    if {commit, finding.head} & set(_REVERTS.findall(mirror.git.text(*search))):
        return True
    subjects = "|".join(map(re.escape, {finding.title, mirror.message(commit).partition("\n")[0]}))
    named = rf'^(?:Reverts [\w./-]*#|This reverts merge request [\w./-]*!){finding.number}\b|^Revert "(?:{subjects})"'
    return bool(re.search(named, mirror.git.text(*search, "--first-parent", "--", *paths), re.MULTILINE))


def _sizes(mirror: Mirror, old: str, new: str, paths: Collection[str]) -> set[str]:
    """How many lines are added to each of the paths, and removed from it."""
    rows = mirror.git.paths("diff-tree", "-r", "-z", "--numstat", "--no-renames", old, new)
    return {row for row in rows if row.split("\t", 2)[2] in paths}
