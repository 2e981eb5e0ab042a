"""One system with its tasks, as a plan names them and as a lock fixes them."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from touchstone.config.files import expand_home, review_brief_path
from touchstone.config.toml.document import plain_text
from touchstone.core import limits
from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.plans.schema import BUILT_IN
from touchstone.evaluation.problems import Diagnostic, Refused
from touchstone.evaluation.repairs.repositories import Repositories
from touchstone.evaluation.repairs.systems import System, SystemParams, most_usd, staged_path
from touchstone.evaluation.repairs.tasks import KINDS, MAX_BYTES, TASKS, Kind, Strict, Task, read_tasks
from touchstone.system import folders

ROLE = "system_under_test"
_CODE = "inputs_changed"
_AGAIN = "put it back, or freeze the plan again into a new folder"


class PackParams(Strict):
    tasks: str = TASKS
    kinds: Annotated[tuple[Kind, ...], Field(min_length=1)] = KINDS


class _Frozen(Strict):
    """The lock holds this file's hash, and it holds the hashes of the other inputs."""

    tasks: str
    kinds: tuple[Kind, ...]
    briefs: dict[str, str]
    repositories: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Entry:
    system: System
    tasks: list[Task]
    kinds: tuple[Kind, ...]
    tasks_file: Path

    @classmethod
    def of_plan(cls, name: str, pack: Mapping[str, Any], system: Mapping[str, Any], folder: Path) -> Self:
        own, params = PackParams.model_validate(pack), SystemParams.model_validate(system)
        file = folder / expand_home(own.tasks)
        return cls(System(name, params, dict(_briefs(params, folder))), read_tasks(file), own.kinds, file)

    @classmethod
    def of_lock(cls, name: str, image: str, system: Mapping[str, Any], lock: Folder, opened: Repositories) -> Self:
        """Refuses inputs, and repositories' settings, that are not as they were frozen."""
        record = _record_name(name)
        frozen = lock.load(record, _Frozen, _CODE)
        files = {_tasks_name(frozen.tasks): frozen.tasks} | {_brief_name(each): each for each in frozen.briefs.values()}
        for file, digest in {record: image.rpartition(":")[2], **files}.items():
            if _hash(lock.read(file, _CODE, MAX_BYTES)) != digest:
                raise lock.refusal(_CODE, f"has changed since the plan was frozen; {_AGAIN}", file)
        if not (home := _home_record(frozen.tasks)).exists():
            message = "its repositories are not known on this machine; run `touchstone eval freeze` on the plan here"
            raise lock.refusal("repository_error", message, record)
        briefs = {path: lock.read(_brief_name(digest)) for path, digest in frozen.briefs.items()}
        tasks_file = lock.path / _tasks_name(frozen.tasks)
        tasks = read_tasks(tasks_file, Path(os.fsdecode(home.read_bytes())))
        entry = cls(System(name, SystemParams.model_validate(system), briefs), tasks, frozen.kinds, tasks_file)
        for repository, facts in entry.facts(opened).items():
            if facts != frozen.repositories.get(repository):
                message = f"the settings or a brief of {repository} have changed since the plan was frozen; {_AGAIN}"
                raise Refused(Diagnostic("settings_changed", message, subject=name))
        return entry

    def items(self) -> Iterator[tuple[Task, Kind]]:
        return ((task, kind) for task in self.tasks for kind in KINDS if kind in task.kinds and kind in self.kinds)

    def facts(self, repositories: Repositories) -> dict[str, dict[str, Any]]:
        sources = {task.repository: task.source for task in self.tasks}
        return {name: self.system.facts_in(repositories.open(sources[name], name).repository) for name in sources}

    def limits(self, repositories: Repositories) -> list[float | None]:
        """The most that each item can cost; None where that is not metered."""
        sources = {task.repository: task.source for task in self.tasks}
        loops = {
            name: self.system.loop_in(repositories.open(sources[name], name).repository, "unaided") for name in sources
        }
        most = {name: most_usd(loop) for name, loop in loops.items()}
        return [most[task.repository] for task, _ in self.items()]

    def freeze(self, lock: Folder, repositories: Repositories) -> str:
        """Copies the inputs, and returns the lock's `image`. The tasks' folder is noted only in the user's cache."""

        def keep(content: bytes, name_of: Callable[[str], str]) -> str:
            lock.write(name_of(_hash(content)), content)
            return _hash(content)

        briefs = {path: keep(content, _brief_name) for path, content in self.system.briefs.items()}
        tasks = keep(self.tasks_file.read_bytes(), _tasks_name)
        frozen = _Frozen(tasks=tasks, kinds=self.kinds, briefs=briefs, repositories=self.facts(repositories))
        record = f"{json.dumps(frozen.model_dump(), indent=2, sort_keys=True)}\n".encode()
        lock.write(_record_name(self.system.name), record)
        _home_record(tasks).parent.mkdir(parents=True, exist_ok=True)
        folders.write_privately(_home_record(tasks), os.fsencode(self.tasks_file.parent.resolve()))
        return f"{BUILT_IN}@sha256:{_hash(record)}"


def _briefs(params: SystemParams, folder: Path) -> Iterator[tuple[str, bytes]]:
    for key, name in params.brief_files.items():
        file, staged = (folder / expand_home(name)).resolve(), staged_path(key)
        beside = Folder(file.parent)
        content = beside.read(file.name, "system_error", limits.CONFIG_BYTES)
        if not plain_text(content, str(file)).strip():
            raise beside.refusal("system_error", "is empty; write the brief in it", file.name)
        yield staged, content
        if beside.has(review := str(review_brief_path(file.name))):
            yield str(review_brief_path(staged)), beside.read(review, "system_error", limits.CONFIG_BYTES)


def _record_name(pack: str) -> str:
    return f"inputs/{pack}.json"


def _tasks_name(digest: str) -> str:
    return f"inputs/tasks-{digest[:16]}.jsonl"


def _brief_name(digest: str) -> str:
    return f"inputs/brief-{digest[:16]}.md"


def _home_record(digest: str) -> Path:
    return folders.user_cache() / "evaluations" / f"home-{digest[:32]}"


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
