"""Sends each kind of lead to the code that finds it and checks it."""

import logging
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from touchstone.config.loop import Loop
from touchstone.core.answers import SearchRule
from touchstone.core.errors import Blocked
from touchstone.core.leads import Found, Lead, LeadCheck
from touchstone.core.patches.risk import FILE, FileChange, assess
from touchstone.core.paths import is_under, permits
from touchstone.core.run_state import Admission
from touchstone.pipeline.leads import failing_tests, flaky_tests, offered_rules, scanned, silencing
from touchstone.pipeline.leads.results import Hit, identified, leads_in
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.repository_map import Mapper
from touchstone.ports.sandbox import Role
from touchstone.ports.source import Scan, ScanFailed, Scanner
from touchstone.system.changes import Changes
from touchstone.system.secrets import safe_to_show

log = logging.getLogger(__name__)
MOST_SHARED_MATCHES = 50
_OF_TESTS = {"ci": failing_tests, "flaky": flaky_tests}


@dataclass
class LeadFinder:
    """`baseline` installs the dependencies when it is first called. A search by rule needs none."""

    loop: Loop
    base: str
    workspace: Workspace
    baseline: Callable[[], Baseline]
    scanner: Scanner | None
    mapper: Mapper
    _on_base: dict[SearchRule | None, tuple[Scan, list[Hit]]] = field(default_factory=dict)

    def find(self, admission: Admission) -> Found:
        search, assignment = admission.search, admission.assignment
        assert search
        if search.source in _OF_TESTS:
            found: Found = _OF_TESTS[search.source].find(search, self.baseline(), self.loop.targets)
            return found
        is_shared = not (assignment and assignment.campaign) and search.rule is not None
        try:
            scan, hits = self._scanned(search.rule, self.base)
        except ScanFailed as failure:
            if search.rule is None:
                raise self._cannot_scan(failure) from None
            if not is_shared:
                raise Blocked("rule-invalid", f"the campaign's rule cannot be used: {failure}") from None
            return Found(detail=f"the rule cannot be used here: {failure}")
        if is_shared and len(hits) > MOST_SHARED_MATCHES:
            return Found(detail=f"the rule is too broad for this repository, with {len(hits):,} matches")
        may_change = partial(self._may_change, is_tool=search.rule is None)
        return leads_in(hits, scan, search, self.workspace.mirror.files(self.base), may_change)

    def check(self, lead: Lead, changes: Changes) -> LeadCheck:
        def run() -> LeadCheck:
            if lead.source in _OF_TESTS:
                result: LeadCheck = _OF_TESTS[lead.source].check(lead, self.baseline(), changes, self.loop.targets)
                return result
            if not (lead.rule or self.scanner):
                return LeadCheck(doubts=("the loop no longer has the source that reported its lead",))
            named = self.scanner.named_paths if self.scanner else ()
            try:
                return scanned.check(lead, changes, self.workspace.mirror, partial(self._hits, lead.rule), named)
            except ScanFailed as failure:
                raise self._cannot_scan(failure) from None

        return self.baseline().memo.result(LeadCheck, (changes.base, changes.tree, lead), run)

    def why_unfit(self, rule: SearchRule, changes: Changes) -> str:
        """Why the rule that comes with a change is not kept; empty if it is."""

        def run() -> str:
            return offered_rules.why_unfit(changes, partial(self._hits, rule)) or ""

        return self.baseline().memo.result(str, (changes.base, changes.tree, rule), run)

    def _hits(self, rule: SearchRule | None, tree: str) -> list[Hit]:
        return self._scanned(rule, tree)[1]

    def _scanned(self, rule: SearchRule | None, tree: str) -> tuple[Scan, list[Hit]]:
        if tree == self.base and rule in self._on_base:
            return self._on_base[rule]
        scan = self.mapper.search(tree, rule, self.workspace.sandbox) if rule else self._run_tool(tree)
        found = scan, identified(scan, self.workspace.mirror, tree)
        if tree == self.base:
            self._on_base[rule] = found
        return found

    def _run_tool(self, tree: str) -> Scan:
        workspace, scanner = self.baseline().workspace, self.scanner
        assert scanner
        log.info("%s: running its source on the %s", self.loop.name, "base" if tree == self.base else "change")
        if scanner.folder != "." and scanner.folder not in workspace.mirror.folders(tree):
            raise ScanFailed(f"there is no folder {scanner.folder}")
        with workspace.copy(self.base, tree) as copy:
            if failed := workspace.rebuild(copy, tree):
                raise ScanFailed(f"`{shlex.join(failed[0].argv)}` failed:\n{failed[1].output[-2_000:]}")
            with workspace.session(copy, Role.GATE, folder=scanner.folder) as session:
                return scanner.scan(session, workspace.mirror.files(tree))

    def _cannot_scan(self, failure: ScanFailed) -> Blocked:
        fix = f"Correct loop.{self.loop.name}.source, or make its command work on a new clone with no network."
        return Blocked("source-failed", f"on the default branch, {safe_to_show(str(failure))}\n{fix}")

    def _may_change(self, path: str, *, is_tool: bool) -> bool:
        """No model is paid for a change that would be refused, dropped or held for its path alone."""
        loop, required = self.loop, self.loop.settings.require_change_under
        is_in_scope = not loop.settings.targets or any(is_under(path, each.path) for each in loop.targets.values())
        risk = assess("low", [FileChange(path=path, old_mode=FILE, new_mode=FILE)], loop.policy).risk
        configures = is_tool and silencing.is_tools_file(path, ())
        return is_in_scope and risk == "low" and (not required or permits(required, path)) and not configures
