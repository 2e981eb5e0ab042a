"""Gathers tasks into a folder. Each is saved when it is found, and those that are there already stay."""

import itertools
from collections.abc import Callable, Iterable, Sequence

from touchstone.core.sanitize import counted, first_few
from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.problems import Diagnostic, Refused
from touchstone.evaluation.repairs.hidden_tests import Unfit
from touchstone.evaluation.repairs.mining import MOST_COMMITS, Fix, PassedOver, checked, fixes_in
from touchstone.evaluation.repairs.repositories import Opened
from touchstone.evaluation.repairs.swe_bench import Instance
from touchstone.evaluation.repairs.tasks import TASKS, as_lines, read_tasks

TRIES_FOR_EACH_TASK, LEAST_TRIES = 4, 12
# After this many fixes in a row whose tests cannot be run, older ones are not tried.
MOST_UNRUNNABLE = 4
_NAMED = 5


class Collection:
    """`doing` is called before each fix is checked, and `tell` with its result."""

    def __init__(self, out: Folder, doing: Callable[[str], None], tell: Callable[[str], None]) -> None:
        self._out, self._doing, self._tell = out, doing, tell
        self.tasks = read_tasks(out.path / TASKS) if out.has(TASKS) else []
        self.passed_over: dict[str, str] = {}
        self.warnings: list[Diagnostic] = []
        self._too_old: dict[str, int] = {}

    def mine(self, opened: Opened, wanted: int) -> None:
        known, most = {task.commit for task in self.tasks}, max(LEAST_TRIES, TRIES_FOR_EACH_TASK * wanted)
        new = (fix for fix in fixes_in(opened) if fix.commit not in known)
        fixes = (fix for fix in new if fix.age < self._too_old.get(opened.name, MOST_COMMITS))
        tried = self._take(opened, itertools.islice(fixes, most), wanted)
        if (found := self._count(opened)) < wanted:
            cause = f"{tried} commits were tried" if tried == most else "no other commit changes source and tests"
            if opened.name in self._too_old:
                cause = f"older commits were not tried, as the tests of {MOST_UNRUNNABLE} in a row could not be run"
            if opened.history.mirror.folder.joinpath("shallow").exists():
                cause += ". The clone is shallow: `git fetch --unshallow` brings the rest of its history"
            self._warn("few_tasks", f"{opened.name} gave {found} of the {wanted} tasks; {cause}")

    def take_instances(self, repositories: Sequence[Opened], instances: Sequence[Instance], wanted: int | None) -> None:
        """An instance belongs to the repository that has its commit."""
        known = {task.id for task in self.tasks}
        waiting = [instance for instance in instances if instance.instance_id not in known]
        for opened in repositories:
            lacking = opened.history.mirror.lacks([instance.base_commit for instance in waiting])
            is_named = (
                each for each in waiting if each.repo.lower().endswith(f"/{opened.name.rpartition('/')[2].lower()}")
            )
            lacking -= {each.base_commit for each in is_named if opened.history.has(each.base_commit)}
            self._take(
                opened, self._fixes(opened, [each for each in waiting if each.base_commit not in lacking]), wanted
            )
            waiting = [instance for instance in waiting if instance.base_commit in lacking]
        if waiting:
            names = first_few(sorted({instance.repo for instance in waiting}), _NAMED)
            cause = f"no checkout has the commits of {counted(len(waiting), 'instance')}"
            self._warn("commit_missing", f"{cause}; clone and name these: {names}")

    def _fixes(self, opened: Opened, instances: Iterable[Instance]) -> Iterable[Fix]:
        for instance in instances:
            try:
                yield instance.as_fix(opened.history.mirror)
            except Unfit as unfit:
                self._pass_over(instance.instance_id, str(unfit))

    def _take(self, opened: Opened, fixes: Iterable[Fix], wanted: int | None) -> int:
        """Checks fixes until the repository has `wanted` tasks. Returns how many it checked."""
        if any(task.repository == opened.name and task.source != opened.source for task in self.tasks):
            message = f"has tasks of another repository named {opened.name}; give another --out, or set forge.slug"
            raise Refused(self._out.problem("repository_error", message, TASKS))
        tried = unrunnable = 0
        for fix in itertools.takewhile(lambda _: not wanted or self._count(opened) < wanted, fixes):
            self._doing(f"{fix.id}: {fix.title}")
            result, tried = checked(opened, fix), tried + 1
            unrunnable = unrunnable + 1 if isinstance(result, PassedOver) and result.could_not_run else 0
            if unrunnable == MOST_UNRUNNABLE:
                self._too_old[opened.name], unrunnable = fix.age, 0
            if isinstance(result, PassedOver):
                self._pass_over(fix.id, result.reason)
            else:
                self.tasks.append(result)
                self._out.write(TASKS, as_lines(self.tasks, self._out.path))
                self._tell(f"{fix.id}: a task: {fix.title}")
        opened.clear_state()
        return tried

    def _count(self, opened: Opened) -> int:
        return sum(task.repository == opened.name for task in self.tasks)

    def _pass_over(self, name: str, reason: str) -> None:
        self.passed_over[name] = reason
        self._tell(f"{name}: passed over: {reason}")

    def _warn(self, code: str, message: str) -> None:
        self.warnings.append(Diagnostic(code, message, "warning"))
