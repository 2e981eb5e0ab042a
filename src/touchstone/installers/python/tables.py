"""Turns the dependency tables of Poetry, Pipenv and `tool.uv.sources` into requirements."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from touchstone.config.toml.document import Data, array, table
from touchstone.installers.python.requirements import Need, names_in
from touchstone.stacks.folders import follow, parent
from touchstone.stacks.reader import string, strings

_BOUND = re.compile(r"(\^|~=|~|===?|!=|<=|>=|<|>|=)?\s*v?(\d[\w.*+!-]*)")
_MARKER_KEYS = {"platform": "sys_platform == '{}'", "sys_platform": "sys_platform {}", "os_name": "os_name {}"}


def needs_of(dependencies: object, origin: str, indexes: Mapping[str, str], *, optional: bool = False) -> list[Need]:
    """The entries that are `optional`, or else the others. `indexes` has addresses by name."""
    specs = [
        (name, table(each) or {"version": each})
        for name, entry in table(dependencies).items()
        if name != "python"
        for each in array(entry) or [entry]
    ]
    return [need_of(name, spec, origin, indexes) for name, spec in specs if bool(spec.get("optional")) == optional]


def need_of(name: str, spec: Data, origin: str, indexes: Mapping[str, str]) -> Need:
    markers = [string(spec.get("markers") or spec.get("marker")), _python_marker(string(spec.get("python")))]
    markers += [form.format(spec[key]) for key, form in _MARKER_KEYS.items() if key in spec]
    need = Need(
        origin,
        canonicalize_name(name),
        extras=names_in(" ".join(strings(spec.get("extras")))),
        marker=" and ".join(f"({marker})" for marker in markers if marker),
        index=indexes.get(string(spec.get("source") or spec.get("index")), ""),
    )
    inner = f"#subdirectory={spec['subdirectory']}" if "subdirectory" in spec else ""
    place = string(spec.get("path") or spec.get("file") or spec.get("url"))
    if git := string(spec.get("git")).removeprefix("git+"):
        ref = next((f"@{spec[key]}" for key in ("rev", "ref", "tag", "branch") if key in spec), "")
        address = re.sub(r"^([^/@]+@[^/:]+):", r"ssh://\1/", git)
        return replace(need, url=f"git+{address}{ref}{inner}")
    if place:
        return replace(need, url=place + inner) if "://" in place else replace(need, path=follow(parent(origin), place))
    choices = [
        ",".join(f"{sign}{version}" for sign, version in _bounds(each)) for each in _choices(spec.get("version"))
    ]
    return replace(need, versions="||".join(choices))


def chosen_range(versions: str, locked: str | None) -> str:
    """Standard ranges have no "or". This takes the choice that has the locked version, or else the last."""
    choices = versions.split("||")
    try:
        return next((each for each in choices if locked and SpecifierSet(each).contains(locked, True)), choices[-1])
    except InvalidSpecifier:
        return choices[-1]


def _choices(constraint: object) -> list[str]:
    return re.split(r"\|\|?", string(constraint))


def _bounds(constraint: str) -> Iterator[tuple[str, str]]:
    for sign, version in _BOUND.findall(constraint):
        if sign not in ("^", "~"):
            yield "==" if sign in ("", "=") else sign, version if sign in "!==" else version.removesuffix(".*")
            continue
        numbers = [int(part) for part in re.split(r"[^\d.]", version)[0].split(".") if part]
        first_used = next((at for at, number in enumerate(numbers) if number), len(numbers) - 1)
        raised = first_used if sign == "^" else min(1, len(numbers) - 1)
        yield ">=", version.removesuffix(".*")
        yield "<", ".".join(map(str, [*numbers[:raised], numbers[raised] + 1]))


def _python_marker(constraint: str) -> str:
    def comparison(sign: str, version: str) -> str:
        return f"{'python_full_version' if version.count('.') > 1 else 'python_version'} {sign} '{version}'"

    choices = (" and ".join(comparison(*bound) for bound in _bounds(each)) for each in _choices(constraint))
    return " or ".join(f"({choice})" for choice in choices if choice)
