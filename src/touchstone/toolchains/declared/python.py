"""The versions of Python and its package managers."""

import re
from collections import Counter, defaultdict
from functools import lru_cache

from packaging.utils import canonicalize_name

from touchstone.stacks.folders import basename, parent
from touchstone.stacks.reader import Reader, dig, string
from touchstone.toolchains.declared.place import SHARED_FILES, Place, first_range, search
from touchstone.toolchains.need import Need
from touchstone.toolchains.ranges import ANY, Range, parse, release

LOCKFILES = ("uv.lock", "poetry.lock", "pdm.lock")
_MINORS = range(8, 20)
_MOST_REQUIREMENT_FILES = 50
_WHEEL = re.compile(r"[/\"]([\w.]{1,80})-[\w.!+%]{1,60}-(?:\d\w*-)?([\w.]{1,40})-(\w{1,20})-([\w.]{1,200})\.whl")
_FOR_OLD_PYTHON = r"[^\n]{0,200}python_(?:full_)?version (?:<|==)"
_PINNED = re.compile(r"^([\w.-]{1,80})(?:\[[^\]\n]*\])? *== *([\d.]++)[^;\n]*+$", re.MULTILINE)
# A requirements file lists no wheels. These are the first releases of common compiled packages that had wheels for
# Python 3.10, 3.11, 3.12 and 3.13.
_FIRST_WITH_WHEELS = {
    "aiohttp": ("3.8", "3.8.3", "3.9", "3.10.5"),
    "asyncpg": ("0.24", "0.27", "0.29", "0.30"),
    "cffi": ("1.15", "1.15.1", "1.16", "1.17"),
    "greenlet": ("1.1", "1.1.3", "3.0", "3.1"),
    "grpcio": ("1.41", "1.49.1", "1.59", "1.66.2"),
    "lxml": ("4.6.4", "4.9.2", "4.9.3", "5.3"),
    "matplotlib": ("3.5", "3.6", "3.7.3", "3.9.2"),
    "multidict": ("5.2", "6.0.3", "6.0.5", "6.1"),
    "numpy": ("1.21.2", "1.23.2", "1.26", "2.1"),
    "pandas": ("1.3.3", "1.5", "2.1.1", "2.2.3"),
    "pillow": ("8.3.2", "9.2", "10.0", "10.4"),
    "psycopg2": ("2.9", "2.9.5", "2.9.9", "2.9.10"),
    "psycopg2-binary": ("2.9.1", "2.9.5", "2.9.9", "2.9.10"),
    "pydantic-core": ("0", "0", "2.4", "2.20"),
    "pyyaml": ("6.0", "6.0", "6.0.1", "6.0.2"),
    "scikit-learn": ("1.0.1", "1.1.3", "1.3.1", "1.5.2"),
    "scipy": ("1.7.2", "1.9.2", "1.11.2", "1.14.1"),
}


def python(place: Place) -> Need:
    supported, origin = _supported(place)
    pins = place.pins((".python-version", ".python-version-default", "runtime.txt"), "python")
    numbers = [(search(r"^(?:c?python[-@]?)?(3\.\d+(?:\.\d+)?)", text), path) for text, path in pins]
    declared, pinned_in = first_range(numbers, supported)
    wanted = declared.narrowed(parse(">=3.8"), _with_wheels(place, declared), *_for_pinned_requirements(place))
    return Need("python", wanted, declared, pinned_in or origin)


def _supported(place: Place) -> tuple[Range, str]:
    found = []
    for path in place.upward("pyproject.toml", "setup.cfg", "setup.py", "uv.lock"):
        if path.endswith(".toml"):
            data = place.read.toml(path)
            texts = [dig(data, "project", "requires-python"), dig(data, "tool", "poetry", "dependencies", "python")]
        elif path.endswith(".lock"):
            texts = [search(r'^requires-python = "(.*)"', place.read.lockfile(path))]
        else:
            texts = [search(r"\bpython_requires *= *['\"]?([<>=!~][\d <>=!~.,*]*[\d*])", place.read.text(path))]
        found += [(each, path) for text in texts if (each := parse(string(text), pep440=True)) != ANY]
    return ANY.narrowed(*(each for each, _ in found)), found[0][1] if found else ""


def lacks_wheels(place: Place, need: Need) -> bool:
    """Whether some dependency is known to have no wheel for the Python that would be installed."""
    lockfile = place.nearest(*LOCKFILES)
    counts, packages = _wheels(place.read, lockfile)
    too_new = any(not (ceiling & need.wanted) for ceiling in _for_pinned_requirements(place))
    return too_new or counts[need.pin.spans[0][0][1]] < packages


def _with_wheels(place: Place, declared: Range) -> Range:
    """The versions for which the most of the lockfile's packages have a wheel."""
    counts, _ = _wheels(place.read, place.nearest(*LOCKFILES))
    allowed = [minor for minor in _MINORS if declared & parse(f"3.{minor}")]
    best = [minor for minor in allowed if counts[minor] == max(counts[each] for each in allowed)]
    return ANY if best == allowed else parse(" || ".join(f"3.{minor}" for minor in best))


@lru_cache(maxsize=SHARED_FILES)
def _wheels(read: Reader, lockfile: str) -> tuple[Counter[int], int]:
    """By Python's minor version, how many packages have a wheel for Linux; and how many packages need one."""
    text = read.lockfile(lockfile)
    served: defaultdict[str, set[int]] = defaultdict(set)
    for name, interpreters, abi, platforms in _WHEEL.findall(text):
        if platforms == "any" or "manylinux" in platforms:
            minor = int(interpreters[3:]) if re.fullmatch(r"cp3[0-9]{1,2}", interpreters) else 0
            if minor and abi != "abi3":
                served[canonicalize_name(name)].add(minor)
            elif minor or "py3" in interpreters:
                served[canonicalize_name(name)].update(range(minor, _MINORS.stop))
    backports = _only_for_old_python(text)
    needed = [minors for name, minors in served.items() if name not in backports]
    source_only = [block for block in text.split("[[package]]") if '.tar.gz"' in block and ".whl" not in block]
    return Counter(minor for minors in needed for minor in minors), len(needed) + len(source_only)


def _only_for_old_python(lock: str) -> set[str]:
    patterns = (rf'\{{ name = "([\w.-]+)"{_FOR_OLD_PYTHON}', rf'^"?([\w.-]+)"? = \{{{_FOR_OLD_PYTHON}')
    names = {name for pattern in patterns for name in re.findall(pattern, lock, re.MULTILINE)}
    marked = (block for block in lock.split("[[package]]") if search(rf"^(markers?) = {_FOR_OLD_PYTHON}", block))
    return {canonicalize_name(name) for name in (*names, *(search(r'^name = "(.+)"', block) for block in marked))}


def _for_pinned_requirements(place: Place) -> list[Range]:
    ceilings = []
    for path in [] if place.nearest(*LOCKFILES) else requirement_files(place):
        for name, version in _PINNED.findall(place.read.text(path)):
            firsts = enumerate(_FIRST_WITH_WHEELS.get(canonicalize_name(name), ()), 10)
            ceilings += [minor for minor, first in firsts if release(version) < release(first)]
    return [parse(f"<3.{minor}") for minor in sorted(set(ceilings), reverse=True)]


def requirement_files(place: Place) -> list[str]:
    near = (path for path in place.inside(".txt") if place.folder in (parent(path), parent(parent(path))))
    named = [path for path in near if "requirements" in f"{basename(parent(path))}/{basename(path)}"]
    return named[:_MOST_REQUIREMENT_FILES]


def uv(place: Place) -> Need:
    paths = place.upward("uv.toml", "pyproject.toml")
    tables = [(place.read.toml(path), path) for path in paths]
    asked = [
        (string(dig(data, "tool", "uv", "required-version") or data.get("required-version")), path)
        for data, path in tables
    ]
    wanted, origin = first_range(asked)
    return Need("uv", wanted, origin=origin)


def poetry(place: Place) -> Need:
    manifest, lockfile = place.nearest("pyproject.toml"), place.nearest("poetry.lock")
    data = place.read.toml(manifest)
    declarations = [*place.pins((), "poetry"), (string(dig(data, "tool", "poetry", "requires-poetry")), manifest)]
    declared, origin = first_range(declarations)
    version = search(r'^lock-version = "([\d.]+)"', place.read.lockfile(lockfile))
    usable = parse(">=2" if release(version) >= (2, 1, 0) else ">=1.5")
    if "project" in data:
        # Poetry 1 ignores this table, which Poetry 2 needs to be complete.
        usable = usable.narrowed(parse(">=2" if not version else "" if dig(data, "project", "name") else "1"))
    return Need("poetry", declared.narrowed(usable), origin=origin or lockfile)


def pdm(place: Place) -> Need:
    wanted, origin = first_range(place.pins((), "pdm"), parse(">=2.17"))
    return Need("pdm", wanted, origin=origin)
