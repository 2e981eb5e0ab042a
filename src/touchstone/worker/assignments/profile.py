"""What the hub must know of this repository: who may read it, its languages, and which of its rules may be shared."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from touchstone.core.answers import SearchRule, Value
from touchstone.core.lazy import LazyModule
from touchstone.core.outcomes import FindingRecord
from touchstone.pipeline.history.lineage import Lineage
from touchstone.pipeline.history.sync import unless_deleted
from touchstone.ports.forge import Audience, ForgeReader
from touchstone.state.store import Store
from touchstone.system import clock
from touchstone.worker.pull_requests import merging
from touchstone.worker.pull_requests.open_pull_request import DefaultBranch, PullRequestView

if TYPE_CHECKING:
    from touchstone.core.leads import search_rules
else:
    search_rules = LazyModule("touchstone.core.leads.search_rules")

_FACT = "fleet-profile"
_RENEWED_EVERY = timedelta(days=1)


class Profile(Value):
    """Kept between wakes, so that an idle one asks the forge nothing. `run` is the last run before it was made."""

    audience: Audience
    made_at: datetime
    languages: tuple[str, ...] = ()
    run: int = 0
    as_verified: dict[str, bool] = {}
    """For each merged fix that has a rule, whether what was merged is what Touchstone verified."""
    reverted: tuple[str, ...] = ()
    retired: tuple[str, ...] = ()


def stored_profile(store: Store) -> Profile | None:
    stored = store.ledger.fact(_FACT)
    return Profile.model_validate_json(stored) if stored else None


def save_profile(store: Store, profile: Profile) -> None:
    if profile != stored_profile(store):
        store.ledger.set_fact(_FACT, profile.model_dump_json())


def merged_rules(store: Store, most: int) -> list[tuple[FindingRecord, SearchRule]]:
    """The rules whose fix a person merged, newest first."""
    rules = store.leads.rules() if store.repository.settings.fleet_search.share else {}
    merged = (each for each in (store.ledger.findings("merged") if rules else ()) if each.id in rules and each.number)
    by_people = [each for each in merged if not merging.was_merged_by_us(store.ledger, each)]
    return [(each, rules[each.id]) for each in sorted(by_people, key=lambda each: each.ended_at or "")[::-1][:most]]


def is_stale(store: Store, known: Profile, fixes: list[FindingRecord]) -> bool:
    """True after a run or a merge, and after a day, as the repository may turn private or gain a language."""
    if known.run != store.assignments.last_concluded_run() or any(fix.id not in known.as_verified for fix in fixes):
        return True
    return abs(clock.now() - known.made_at) >= _RENEWED_EVERY


def renewed(
    store: Store, forge: ForgeReader, base: DefaultBranch, audience: Audience, fixes: list[FindingRecord]
) -> Profile:
    old = stored_profile(store) or Profile(audience=audience, made_at=clock.now())
    as_verified = {
        fix.id: old.as_verified[fix.id] if fix.id in old.as_verified else _is_as_verified(store, forge, base, fix)
        for fix in fixes
    }
    return Profile(
        audience=audience,
        made_at=clock.now(),
        languages=tuple(sorted(search_rules.languages_of(base.mirror.files(base.commit)))),
        run=store.assignments.last_concluded_run(),
        as_verified=as_verified,
        reverted=tuple(fix.id for fix in fixes if as_verified[fix.id] and _is_reverted(forge, base, fix, old)),
        retired=old.retired,
    )


def _is_as_verified(store: Store, forge: ForgeReader, base: DefaultBranch, fix: FindingRecord) -> bool:
    """Whether the fix was merged unedited. A person who corrected it may have found the rule wrong too."""
    assert fix.number
    pull = unless_deleted(forge, fix.number)
    if pull is None or pull.base != base.name:
        return False
    if pull.head != fix.head:
        base.mirror.fetch_objects(forge.remote(), [forge.head_ref(pull)])
    is_known = pull.head == fix.head or base.mirror.resolve(pull.head) is not None
    return is_known and PullRequestView(store, forge, base, fix, pull).untouched


def _is_reverted(forge: ForgeReader, base: DefaultBranch, fix: FindingRecord, old: Profile) -> bool:
    """Whether the fix, or a part of it, could be made once more. If later edits conflict with it, nothing is known."""
    mirror = base.mirror
    if not fix.head or mirror.resolve(f"{fix.head}^") is None:
        return fix.id in old.reverted
    tree, conflicts = Lineage(mirror, forge.remote(), fix.head, fix.head, base.commit).on_base
    return fix.id in old.reverted if conflicts else tree != mirror.tree_of(base.commit)
