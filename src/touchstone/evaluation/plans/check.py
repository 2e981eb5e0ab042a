"""Checks a plan against its packs' manifests. Nothing runs."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from touchstone.evaluation.documents import Document, Key
from touchstone.evaluation.plans.lock import canonical
from touchstone.evaluation.plans.schema import BUILT_IN, Manifest, Pack, Plan
from touchstone.evaluation.problems import Diagnostic, Refused
from touchstone.evaluation.runs.built_in import built_in

PACKS, MANIFEST = "packs", "manifest.yaml"
# A manifest may name any type. Those that are not here are not checked.
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    **dict.fromkeys(("number", "float"), (int, float)),
    "boolean": (bool,),
    **dict.fromkeys(("list", "array"), (list,)),
    **dict.fromkeys(("object", "map"), (dict,)),
}
_SET_BY_RUN = ("seed", "replicate")
_SECRET = re.compile(r"(^|_)(api_?key|token|secret|password)$", re.IGNORECASE)
# They go to the pack as one argument, and Linux takes none over 128 KiB.
_MAX_PARAMS_BYTES = 100_000


@dataclass(frozen=True)
class PlanFile:
    plan: Plan
    document: Document
    folder: Path

    @classmethod
    def read(cls, path: Path) -> Self:
        document = Document.read(path, "plan_error")
        return cls(document.parse(Plan, "plan_error"), document, path.parent)

    def own_problems(self) -> Iterator[Diagnostic]:
        """Those that show without a manifest from outside."""
        for name, system in self.plan.systems.items():
            yield from self._check_values(system.params, name, "systems", name, "params")
        seen = set()
        for index, pack in enumerate(self.plan.packs):
            if pack.id in seen:
                yield self._problem(index, "duplicate_pack_id", "an earlier pack has this id; rename one", "id")
            seen.add(pack.id)
            found = list(self._check_entry(index, pack))
            if pack.built_in:
                found += self.mismatches(index, built_in.manifest())
                if all(problem.severity != "error" for problem in found):
                    found += built_in.check(pack, self.plan.systems_of(pack), self.folder, self.document)
            yield from found

    def mismatches(self, index: int, manifest: Manifest) -> Iterator[Diagnostic]:
        """Where the pack at `index` is not given what its manifest asks for."""
        yield from self._check_systems(index, manifest)
        yield from self._check_parameters(index, manifest)

    def _check_entry(self, index: int, pack: Pack) -> Iterator[Diagnostic]:
        if pack.image.startswith("builtin:") and not pack.built_in:
            yield self._problem(index, "plan_error", f'the only built-in pack is "{BUILT_IN}"', "image")
        for role, name in pack.systems.items():
            if name not in self.plan.systems:
                message = f'the plan has no system "{name}"{_advice(name, self.plan.systems, "add it under systems")}'
                yield self._problem(index, "system_undefined", message, "systems", role)
        for name in _SET_BY_RUN:
            if name in pack.params:
                message = f'the run gives each unit its own "{name}", in place of this one'
                yield self._warning(index, "parameter_replaced", message, "params", name)
        yield from self._check_values(pack.params, pack.id, "packs", index, "params")

    def _check_values(self, params: dict[str, Any], subject: str, *keys: Key) -> Iterator[Diagnostic]:
        size = 0
        for name, value in params.items():
            try:
                size += len(canonical({name: value}))
            except (TypeError, ValueError):
                message = f'{subject}: "{name}" holds what JSON cannot, such as a date or .nan; put that in quotes'
                yield self.document.problem("plan_error", message, *keys, name, subject=subject)
            if _SECRET.search(name) and isinstance(value, str) and value:
                message = f'{subject}: "{name}" goes into the lock and the bundle; pass a secret with `run --env`'
                yield self.document.problem("secret_in_plan", message, *keys, name, subject=subject, severity="warning")
        if size > _MAX_PARAMS_BYTES:
            message = f"{subject}: params are over {_MAX_PARAMS_BYTES:,} bytes; put large data in the pack's image"
            yield self.document.problem("plan_error", message, *keys, subject=subject)

    def _check_systems(self, index: int, manifest: Manifest) -> Iterator[Diagnostic]:
        pack, roles = self.plan.packs[index], [wanted.name for wanted in manifest.input_systems]
        given = self.plan.systems_of(pack)
        for wanted in manifest.input_systems:
            types = [wanted.type] if isinstance(wanted.type, str) else wanted.type
            if wanted.required and wanted.name not in pack.systems:
                message = f'it needs the system "{wanted.name}"; name one for it under systems'
                yield self._problem(index, "system_missing", message, "id")
            elif wanted.name in given and given[wanted.name].type not in types:
                message = f'"{wanted.name}" must be of type {" or ".join(types)}, and not {given[wanted.name].type}'
                yield self._problem(index, "system_type", message, "systems", wanted.name)
        for role in pack.systems:
            if role not in roles:
                message = f'its manifest has no system "{role}"{_advice(role, roles, "remove it")}'
                yield self._warning(index, "system_unknown", message, "systems", role)

    def _check_parameters(self, index: int, manifest: Manifest) -> Iterator[Diagnostic]:
        params, declared = self.plan.packs[index].params, {each.name: each for each in manifest.input_schema}
        for name, value in params.items():
            if name in _SET_BY_RUN:
                continue
            if name not in declared:
                message = f'its manifest has no parameter "{name}"{_advice(name, declared, "remove it")}'
                yield self._problem(index, "parameter_unknown", message, "params", name)
            elif not _fits(value, declared[name].type) and (value is not None or declared[name].required):
                message = f'"{name}" must be of type {declared[name].type}'
                yield self._problem(index, "parameter_type", message, "params", name)
        for name, parameter in declared.items():
            if parameter.required and name not in params and name not in _SET_BY_RUN:
                message = f'it needs the parameter "{name}"; add it under params'
                yield self._problem(index, "parameter_missing", message, "id")

    def _problem(self, index: int, code: str, message: str, *keys: Key) -> Diagnostic:
        name = self.plan.packs[index].id
        return self.document.problem(code, f"{name}: {message}", "packs", index, *keys, subject=name)

    def _warning(self, index: int, code: str, message: str, *keys: Key) -> Diagnostic:
        return as_warning(self._problem(index, code, message, *keys))

    def check_against(self, folder: Path) -> Iterator[Diagnostic]:
        """Checks each pack that is not built in against `folder/<id>/manifest.yaml`."""
        for index, pack in enumerate(self.plan.packs):
            path = folder / pack.id / MANIFEST
            if pack.image.startswith("builtin:"):
                continue
            if not path.is_file():
                message = f"{path} is missing; put its manifest there, or name another folder with --manifests"
                yield self._problem(index, "pack_manifest_missing", message, "id")
                continue
            try:
                yield from self.mismatches(index, Document.read(path, "plan_error").parse(Manifest, "plan_error"))
            except Refused as refused:
                yield from (problem for problem in refused.problems if isinstance(problem, Diagnostic))


@dataclass(frozen=True)
class Validation:
    """`manifests` is None when no pack needed one."""

    plan: Plan
    manifests: Path | None
    problems: list[Diagnostic]


def validate_plan(path: Path, manifests: Path | None = None) -> Validation:
    file = PlanFile.read(path)
    problems = list(file.own_problems())
    if any(not pack.image.startswith("builtin:") for pack in file.plan.packs):
        manifests = manifests or _nearest_packs(path)
        problems += file.check_against(manifests)
    in_order = sorted(dict.fromkeys(problems), key=lambda each: (each.path != str(path), each.path, each.line or 0))
    return Validation(file.plan, manifests, in_order)


def as_warning(problem: Diagnostic) -> Diagnostic:
    return replace(problem, severity="warning")


def _nearest_packs(plan: Path) -> Path:
    for folder in (Path(), *plan.resolve().parents):
        if (folder / PACKS).is_dir():
            return folder / PACKS
    message = f"there is no {PACKS} folder here or above the plan; give --manifests the one with <id>/{MANIFEST}"
    raise Refused(Diagnostic("plan_error", message, path=str(plan)))


def _fits(value: object, declared: str) -> bool:
    return declared not in _TYPES or type(value) in _TYPES[declared]


def _advice(name: str, known: Iterable[str], otherwise: str) -> str:
    nearest = get_close_matches(name, list(known), n=1)
    return f' (did you mean "{nearest[0]}"?)' if nearest else f"; {otherwise}"
