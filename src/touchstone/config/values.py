"""The kinds of single value that configuration holds, each with its check."""

import ipaddress
import re
import zoneinfo
from functools import cache
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, Field, StringConstraints

from touchstone.config.checks.faults import quoted, suggest
from touchstone.core.catalog import FORGES
from touchstone.core.schedule import DAYS, Schedule
from touchstone.core.tables import Text, shaped

LABEL_LENGTH = 50

_SLUG = re.compile(r"(?:\w[\w.-]*/){1,21}(?!\.\.?$)[\w.-]+(?<!\.git)", re.ASCII)
_BAD_IN_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/]|(^|/)\.|\.lock(/|$)|[/.]$|^@?$")
_SPACED_PROGRAM = re.compile(r"^[^/]*\s|\s$")
_CLOCK = r"((?:[01]\d|2[0-3]):[0-5]\d|24:00)"
_WINDOW = re.compile(rf"({'|'.join(DAYS)})(?:-({'|'.join(DAYS)}))?,{_CLOCK}-{_CLOCK}", re.ASCII)


def is_slug(text: str) -> bool:
    """`owner/name`, or with subgroups between the two. An address without its scheme is not one."""
    first, *rest = text.lower().split("/")
    return bool(_SLUG.fullmatch(text)) and not (len(rest) > 1 and any(spec.runs_on(first) for spec in FORGES.values()))


@cache
def canonical_schedule(text: str) -> str:
    return str(Schedule.parse(text))


def split_web_address(text: str) -> SplitResult:
    """Parses an http or https address. Its errors never repeat the address, which may hold a credential."""
    try:
        parts = urlsplit(text)
        well_formed = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        well_formed = False
    if not well_formed or " " in text or not text.isprintable():
        raise ValueError('this is not a web address; write it like "https://host.example"')
    if set("@?#") & set(text):
        raise ValueError("an address may not have a user name, a query or a fragment; remove that part")
    return parts


def _server_url(text: str) -> str:
    return split_web_address(text).geturl().rstrip("/")


def _endpoint_url(text: str) -> str:
    parts = split_web_address(text)
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise ValueError("http would send the key unencrypted; use https, or an endpoint on loopback")
    return text


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _slug(text: str) -> str:
    if is_slug(text):
        return text
    parts = re.split("[/:@]", text.replace(" ", "").rstrip("/").removesuffix(".git"))
    nesting = (
        at for at, part in enumerate(parts, 1) for spec in FORGES.values() if spec.nests_groups and spec.runs_on(part)
    )
    ending = "/".join(parts[next(nesting, -2) :])
    hint = f" (did you mean {quoted(ending)}?)" if is_slug(ending) else ""
    raise ValueError(f'a repository is written as "owner/name"{hint}')


def _branch_name(text: str) -> str:
    if _BAD_IN_BRANCH.search(text):
        raise ValueError(f'git allows no branch named {quoted(text)}; write a name such as "main"')
    return text


def _loop_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", text, re.ASCII) or _BAD_IN_BRANCH.search(text):
        raise ValueError('a loop\'s name goes into branch names; use up to 100 letters, digits, "-" and "_"')
    return text


def _inside_path(text: str) -> str:
    if re.match(r"[/~]|[A-Za-z]:", text) or "\\" in text or ".." in text.split("/"):
        raise ValueError(f'{quoted(text)} must stay inside the repository; use a relative path with "/" and no ".."')
    return text


def _label(text: str) -> str:
    if not text.isprintable():
        raise ValueError("this has a line break or an invisible character; retype it")
    if len(text) > LABEL_LENGTH:
        raise ValueError(f"a label has at most {LABEL_LENGTH} characters; shorten it")
    return text


def _merge_window(text: str) -> str:
    compact = "".join(text.split()).upper()
    match = _WINDOW.fullmatch(compact)
    if not match:
        raise ValueError(f'{quoted(text)} is not a window; write it like "MON-FRI,09:00-17:00"')
    first, last, start, end = match.groups()
    if DAYS.index(first) > DAYS.index(last or first) or start >= end:
        raise ValueError(f"{quoted(text)} runs past midnight or Sunday; write it as two windows")
    return compact


@cache
def canonical_time_zone(text: str) -> str:
    try:
        return zoneinfo.ZoneInfo(text).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        names = sorted(zoneinfo.available_timezones())
    letters = _letters(text)
    if meant := next((name for name in names if _letters(name) == letters), None):
        return meant
    # Abbreviations that look alike, as CEST and EST do, are hours apart.
    hint = suggest(text, (name for name in names if "/" in name), 'use an IANA name such as "Europe/Berlin"', 0.75)
    raise ValueError(f"unknown time zone {quoted(text)}{hint}")


def _letters(zone: str) -> str:
    return re.sub(r"[\s_]", "", zone.lower())


def _argv(arguments: list[str]) -> list[str]:
    program = arguments[0]
    if not program.strip() or any("\0" in argument for argument in arguments):
        raise ValueError("a command starts with its program and has no NUL character; correct it")
    if _SPACED_PROGRAM.search(program):
        path = ', or start a path that has a space with "./"' if "/" in program else ""
        raise ValueError(f'{quoted(program)} is no program; give each word its own item, as in ["npm", "test"]{path}')
    return arguments


AbsolutePath = Annotated[str, shaped("/.*", 'this path must be absolute; start it with "/"')]
Argv = Annotated[list[str], Field(min_length=1), AfterValidator(_argv)]
BranchName = Annotated[str, AfterValidator(_branch_name)]
CommitId = Annotated[str, shaped("[0-9a-fA-F]{40}", "write a whole commit id of 40 digits, as a tag can be moved")]
Digest = Annotated[str, shaped("sha256:.+", 'write a digest as "sha256:<hex>"')]
EndpointUrl = Annotated[str, AfterValidator(_endpoint_url)]
EnvironmentName = Annotated[str, shaped(r"\w[\w ./-]*", 'name an environment with letters, digits, spaces and "_./-"')]
InsidePath = Annotated[Text, AfterValidator(_inside_path)]
Keyword = Annotated[Text, StringConstraints(to_lower=True)]
Label = Annotated[Text, AfterValidator(_label)]
LoopName = Annotated[str, AfterValidator(_loop_name)]
MergeWindow = Annotated[str, AfterValidator(_merge_window)]
PoolName = Annotated[
    str,
    shaped(
        "(?!default$)[a-z][a-z0-9_-]*",
        'name an engine with lower-case letters, digits, "-" and "_", and not "default"',
    ),
]
NpmScope = Annotated[str, shaped(r"@[a-z0-9~][a-z0-9._~-]*", 'write a scope such as "@acme", in lower case')]
RegistryName = Annotated[str, shaped("[A-Za-z0-9][A-Za-z0-9_-]*", 'name a registry with letters, digits, "-" and "_"')]
RegistryUser = Annotated[str, shaped(r"[^\s:]+", "write the user name alone; the password goes in a variable")]
ScheduleText = Annotated[str, AfterValidator(canonical_schedule)]
SecretReference = Annotated[str, shaped("op://.+", 'write a reference that starts "op://", never the key')]
ServerUrl = Annotated[str, AfterValidator(_server_url)]
ShellName = Annotated[str, shaped("[A-Za-z_][A-Za-z0-9_]*", 'name a variable with letters, digits and "_"')]
RemoteProgram = Annotated[str, shaped(r"[^~\s].*", 'write its name or its whole path there; "~" is not expanded')]
SshHost = Annotated[
    str,
    shaped(
        r"(?![^:/]+:\d+$)\w[\w.@:/%\[\]-]*",
        'write a host such as "user@host" or "ssh://user@host:2222", never an option',
    ),
]
Slug = Annotated[str, AfterValidator(_slug)]
TimeZoneName = Annotated[str, AfterValidator(canonical_time_zone)]
VariableName = Annotated[
    str, shaped("[A-Z][A-Z0-9_]*", 'write the name of a variable, such as "LLM_API_KEY", never the key')
]
VersionNumber = Annotated[str, shaped(r"\d+(\.\d+){0,2}", 'write a version such as "24" or "24.1.0"')]
