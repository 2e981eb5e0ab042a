"""Judges a change by what it touches. An agent can raise its own risk, and never lower it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from touchstone.core.answers import Risk, Value
from touchstone.core.paths import permits, protects

ABSENT, FILE, EXECUTABLE, SYMLINK, SUBMODULE = "000000", "100644", "100755", "120000", "160000"

# Pushing a branch can run these, before anyone has read it.
CI_DEFINITIONS = (
    *(f"/{forge}{part}" for forge in (".github", ".gitea", ".forgejo") for part in ("/workflows", "/actions")),
    *("*.gitlab-ci.y*ml", "/.gitlab/ci", "/.circleci", "/.buildkite", "/.travis.yml", "/.cirrus.yml"),
    *("/.drone.yml", "/.woodpecker", "/.woodpecker.y*ml", "/.semaphore", "/.teamcity", "/.tekton"),
    *("azure-pipelines*.y*ml", "bitbucket-pipelines.yml", "appveyor.yml", ".appveyor.yml"),
    *("Jenkinsfile", "cloudbuild.y*ml", "buildspec.y*ml"),
)
OWN_CONFIGURATION = ("touchstone.toml", ".touchstone")
ALWAYS_PROTECTED = (
    *(".github", ".gitea", ".forgejo", ".gitlab", ".gitmodules", ".gitattributes", "CODEOWNERS"),
    *(".githooks", ".husky", ".pre-commit-config.yaml", ".devcontainer", ".vscode", ".envrc"),
    *("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", ".claude", ".codex", ".agents"),
    *(".mcp.json", ".cursor", ".cursorrules", "GEMINI.md", "torch-config.json"),
    *(".gemini", ".geminiignore", ".opencode", "opencode.json", "opencode.jsonc"),
    *(".npmrc", ".pypirc", ".env", ".env.*", "credentials", "credentials.*", "*.key", "*.pem"),
)
# Gates run with the base's dependencies, so they say nothing about a change to these.
_DEPENDENCIES = (
    *("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"),
    *("uv.lock", "poetry.lock", "pdm.lock", "requirements*.txt"),
    *("Cargo.lock", "go.mod", "go.sum", "packages.lock.json"),
)
_DATA_LAYOUT = ("migrations/", "schema/", "schema.*")
_FIXTURE = re.compile(r"(?:^|/)(?:testdata|__fixtures__|(?:tests?|__tests__)/fixtures?)/")
# Where a name says nothing about stored data: from a tests' folder on, in prose, and in a schema module's own test.
_NO_DATA_LAYOUT = re.compile(
    r"(?s)(?:(?<=/)|^)(?:(?:tests?|__tests__|testdata|__fixtures__)/.*|docs?/.*\.(?:mdx?|rst)"
    r"|schema\.(?:test|spec)\.[cm]?[jt]sx?)\Z"
)
# Not `schema.ts`, `schema.rs` or `schema.rb`, in which Drizzle, Diesel and Rails keep a database's tables.
_SCHEMA_MODULE = re.compile(r"(?:(?<=/)|^)schema\.(?:pyi?|[cm]?js)\Z")
_DATABASE_FOLDER = re.compile(r"(?i)(?:^|[/_-])(?:db|databases?|sql\w*|postgres\w*|drizzle|convex|models?|storage)/")
_FORGE_FOLDERS = (".github", ".gitea", ".forgejo", ".gitlab")


class FileChange(Value):
    """One changed path. A rename is two of these: the old path removed, and the new one added."""

    path: str
    old_mode: str
    new_mode: str
    link_target: str | None = None
    is_included_by_ci: bool = False


class PathPolicy(NamedTuple):
    configuration: Sequence[str] = ()
    protected: Sequence[str] = ()
    confine_to: Sequence[str] = ()


class Assessment(Value):
    """`refusals` forbid pushing the change at all; `escalations` say why its risk is high."""

    risk: Risk
    escalations: tuple[str, ...] = ()
    refusals: tuple[str, ...] = ()


def assess(claimed: Risk, changes: Sequence[FileChange], policy: PathPolicy) -> Assessment:
    refusals = tuple(f"{change.path} {why}" for change in changes for why in _refusals(change, policy))
    escalations = tuple(f"{change.path} {why}" for change in changes for why in _escalations(change, policy))
    return Assessment(risk="high" if refusals or escalations else claimed, escalations=escalations, refusals=refusals)


def _refusals(change: FileChange, policy: PathPolicy) -> Iterator[str]:
    # A link in place of such a folder would supply all the definitions in it.
    if change.is_included_by_ci or protects(CI_DEFINITIONS, change.path) or change.path.casefold() in _FORGE_FOLDERS:
        yield "defines CI"
    if protects((*OWN_CONFIGURATION, *policy.configuration), change.path):
        yield "is Touchstone's own configuration"
    if SUBMODULE in (change.old_mode, change.new_mode):
        yield "is a submodule"
    if change.link_target is not None and _leads_outside(change.path, change.link_target):
        yield "links outside the repository"


def _escalations(change: FileChange, policy: PathPolicy) -> Iterator[str]:
    if protects((*ALWAYS_PROTECTED, *policy.protected), change.path) or _holds_dependencies_or_data(change.path):
        yield "is protected"
    if policy.confine_to and not permits(policy.confine_to, change.path):
        yield "is outside the paths that the loop is confined to"
    if change.new_mode == SYMLINK:
        yield "is a symbolic link"
    elif change.new_mode != ABSENT and change.old_mode not in (ABSENT, change.new_mode):
        yield "changes its mode"
    elif (change.old_mode, change.new_mode) == (ABSENT, EXECUTABLE):
        yield "is a new executable"


def _holds_dependencies_or_data(path: str) -> bool:
    if protects(_DEPENDENCIES, path) and not _FIXTURE.search(path):
        return True
    # Only the end of the path is dropped, so all that is in a protected folder stays protected.
    rest = _NO_DATA_LAYOUT.sub("", path)
    return protects(_DATA_LAYOUT, rest if _DATABASE_FOLDER.search(rest) else _SCHEMA_MODULE.sub("", rest))


def _leads_outside(link: str, target: str) -> bool:
    steps = [step for step in target.casefold().split("/") if step not in ("", ".")]
    climbs = steps.count("..")
    # After a named step, which may itself be a link, ".." could lead anywhere.
    return target.startswith("/") or ".git" in steps or ".." in steps[climbs:] or climbs > link.count("/")
