"""Helpers for forges that are servers: tokens, git access, repository lists, checks and draft titles."""

import base64
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from urllib.parse import quote, urlsplit

from touchstone.core import sanitize
from touchstone.core.catalog import ForgeSpec
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.core.sanitize import JOINER
from touchstone.forges.common.api import Api, ignore_refusal, token_fixes
from touchstone.forges.common.schema import ListedBranch, ListedLabel, ListedRepository
from touchstone.ports.forge import MOST_DETAIL, Check, CheckState, Listing
from touchstone.ports.probes import RequestProbe
from touchstone.system import http, secrets
from touchstone.system.git import Remote

LABEL_COLOUR = "c5def5"
LABEL_DESCRIPTION = "Made by Touchstone"
LONGEST_DESCRIPTION = 65_500
MOST_OWN_ISSUES = 2_000
MOST_WITHOUT_CURSOR, MOST_WITH_CURSOR = 50, 1_000
"""How many closed pull requests are read for new comments."""
WRITING = ("owner", "admin", "write")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_WORST_FIRST: tuple[CheckState, ...] = ("failure", "pending", "success")
_STATES: dict[str, CheckState] = {
    "pending": "pending",
    "success": "success",
    "neutral": "success",
    "skipped": "success",
}
_LONGEST_TITLE = 255
_DRAFT_MARK = re.compile(r"(?:WIP:|\[WIP\])\s*", re.IGNORECASE)
# Wider than our own mark, because a Gitea server may be set to know others.
_LIKE_A_DRAFT_MARK = re.compile(r"\W*(?:WIP|draft)", re.IGNORECASE)


def required(value: str | None, key: str, provider: str) -> str:
    if value is None:
        raise TouchstoneError("forge-unnamed", f'set forge.{key}, which the provider "{provider}" needs')
    return value


def host_of(url: str) -> str:
    return urlsplit(url).netloc.lower()


def checked_token(spec: ForgeSpec, token: str | None, host: str) -> str:
    """Returns the token, or raises an error that names the variable to set or correct."""
    if token is None:
        message = f"no token for {host}; set {spec.token_variable} to one that may write to the repository"
        if spec.app_variables:
            message += f", or {' and '.join(spec.app_variables)} to a {spec.title} App's"
        raise TouchstoneError("forge-token-missing", message)
    if not re.fullmatch(r"[!-~]+", token):
        message = f"{spec.token_variable} holds a space or another character that no token has; paste the token alone"
        raise TouchstoneError("forge-token-malformed", message)
    return token


def git_remote(url: str, slug: str, token: str, credential_name: str) -> Remote:
    basic = secrets.remember(base64.b64encode(f"x-access-token:{token}".encode()).decode())
    return Remote(f"{url}/{slug}.git", f"Basic {basic}", credential_name)


def branches_probe(url: str, slug: str, branches: Iterable[str | None], token_variable: str) -> RequestProbe:
    """Asks for the branches' commits in version 2 of git's protocol. That takes one request, where git makes two."""
    refs = sorted(f"refs/heads/{name}" if name else "HEAD" for name in branches)
    lines = ("symrefs\n", *(f"ref-prefix {ref}\n" for ref in refs))
    arguments = "".join(f"{len(line.encode()) + 4:04x}{line}" for line in lines)
    return RequestProbe(
        f"{url}/{slug}.git/git-upload-pack",
        token_variable,
        expected=r"\A[0-9a-f]{44,68} .*0000\Z",
        body=f"0014command=ls-refs\n0001{arguments}0000",
        headers={"Content-Type": "application/x-git-upload-pack-request", "Git-Protocol": "version=2"},
        user="x-access-token",
    )


def check_can_push(remote: Remote, fix: str) -> None:
    """Sends the first request of a push. The API shows only the account's rights, and a token may have fewer."""
    server = http.Server(lambda: {"Authorization": remote.authorization or ""})
    try:
        status = server.send("GET", f"{remote.url}/info/refs", {"service": "git-receive-pack"}).status_code
    except http.Unreachable as error:
        raise Transient("forge-unavailable", f"cannot reach {remote.url}: {error}") from error
    if status in (401, 403, 404):
        message = f"{remote.url} would refuse a push ({status}); {fix}, and the repository must not be archived"
        raise TouchstoneError("forge-denied", message)
    if status != 200:
        raise Transient("forge-unavailable", f"{remote.url} answered {status} when asked about a push")


def list_repositories(
    api: Api,
    spec: ForgeSpec,
    owner: str,
    known: Iterable[str],
    unlisted: Callable[[Api, str], list[ListedRepository]] = lambda *_: [],
) -> Listing:
    """Tries `owner` as an organization, then as a person. `unlisted` gives what a person's list leaves out."""
    fixes = token_fixes(spec.token_variable, "read access to the organization and its repositories")
    api = replace(api, fixes=fixes | {404: f'check the name "{owner}", and that the token may see it'})
    listed = None
    with ignore_refusal(403, 404):
        listed = list(api.each(ListedRepository, f"/orgs/{quote(owner, safe='')}/repos"))
    if listed is None:
        listed = [*api.each(ListedRepository, f"/users/{quote(owner, safe='')}/repos"), *unlisted(api, owner)]
    by_name = {each.full_name.lower(): each for each in listed}
    # The server redirects a repository's old name.
    found = {slug: by_name.get(slug.lower()) or api.find(ListedRepository, f"/repos/{quote(slug)}") for slug in known}
    active = (each for each in listed if not (each.fork or each.archived or each.mirror))
    return Listing(
        usable=sorted({each.full_name for each in active if not _is_empty(api, each)}),
        names={slug: each.full_name for slug, each in found.items() if each},
        archived={slug for slug, each in found.items() if each and each.archived},
    )


def _is_empty(api: Api, repository: ListedRepository) -> bool:
    """GitHub gives only a size, which is also 0 for a while after the first push."""
    if repository.empty is None and repository.size == 0:
        with ignore_refusal(403, 404):
            return next(api.each(ListedBranch, f"/repos/{quote(repository.full_name)}/branches"), None) is None
    return bool(repository.empty)


def is_own_label(label: ListedLabel) -> bool:
    """Earlier releases gave no description, so theirs are known by their name and colour together."""
    if label.description:
        return label.description == LABEL_DESCRIPTION
    return label.name.startswith("touchstone:") and label.color.lstrip("#").lower() == LABEL_COLOUR


def refused(names: Iterable[str], add: Callable[[str], bool]) -> list[str]:
    """Adds each name in a request of its own, since one bad name fails a whole request."""

    def is_added(name: str) -> bool:
        with ignore_refusal(400, 403, 404, 422):
            return add(name)
        return False

    return [name for name in dict.fromkeys(names) if not is_added(name)]


def check(name: str, state: CheckState, detail: str | None) -> Check:
    return Check(name, state, sanitize.shorten(readable(detail or ""), MOST_DETAIL) if state == "failure" else "")


def readable(output: str) -> str:
    """A check's output without colour codes or secrets."""
    return secrets.safe_to_show(_COLOUR.sub("", output))


def state_named(word: str) -> CheckState:
    """Translates a server's word for a check's state. An unknown word counts as a failure."""
    return _STATES.get(word, "failure")


def worst(states: Iterable[CheckState]) -> CheckState:
    found = set(states)
    return next((state for state in _WORST_FIRST if state in found), "missing")


def write_title(title: str, *, marked: bool) -> str:
    """If `marked`, adds "WIP: ". That is how Gitea marks a draft, and how we do where GitHub has no drafts."""
    guard = JOINER if _LIKE_A_DRAFT_MARK.match(title) else ""
    return sanitize.shorten(f"{'WIP: ' if marked else ''}{guard}{title}", _LONGEST_TITLE)


def read_title(stored: str) -> tuple[str, bool]:
    """The title without what `write_title` added, and whether it was marked as a draft."""
    mark = _DRAFT_MARK.match(stored)
    return stored[mark.end() if mark else 0 :].removeprefix(JOINER), mark is not None
