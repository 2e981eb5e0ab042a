"""Chooses a new configuration's forge, engine, schedule and stack, from the flags, the checkout and questions."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from urllib.parse import urlsplit

from touchstone.config.toml.document import Data
from touchstone.config.values import ScheduleText, ServerUrl, Slug, TimeZoneName
from touchstone.core.catalog import AGENTS, FIXER_ENGINE, FORGES, HOSTED_FORGES, ForgeSpec, list_hosted_forges
from touchstone.core.schedule import FORMS
from touchstone.core.tables import Text
from touchstone.forges.common.origin import Origin, find_origin, provider_at
from touchstone.onboarding.questions import Questions, given, one_of, reader_of
from touchstone.stacks.detect import detect
from touchstone.stacks.model import Detection, KnownTarget, RivalLockfiles
from touchstone.stacks.tree import CheckoutTree
from touchstone.system.gitpython import open_git

DEFAULT_SCHEDULE = "weekly@MON,03:00"
_RULE_FILES = ("AGENTS.md", "CLAUDE.md")
_WAKE_MINUTES = {"public": 15, "private": 60}
_UNSUPPORTED_HOSTS = ("bitbucket.org", "dev.azure.com", "ssh.dev.azure.com", "git.sr.ht")


@dataclass(frozen=True)
class Flags:
    """The flags of `init` that are ignored in a fleet member, where the project file sets these values."""

    backend: str | None = None
    engine: str | None = None
    model: str | None = None
    command: str | None = None
    review_command: str | None = None
    schedule: str | None = None
    timezone: str | None = None
    provider: str | None = None
    forge_url: str | None = None
    slug: str | None = None
    workflow: list[str] | None = None
    visibility: str | None = None
    wake_minutes: int | None = None

    def used(self) -> list[str]:
        return ["--" + field.name.replace("_", "-") for field in fields(self) if getattr(self, field.name)]


@dataclass(frozen=True)
class Choices:
    forge: Data
    engine: Data
    schedule: str
    timezone: str
    actions: Data
    rules: str | None


def choose(flags: Flags, checkout: Path, questions: Questions) -> Choices:
    schedule = given("--schedule", flags.schedule, reader_of(ScheduleText))
    timezone = given("--timezone", flags.timezone, reader_of(TimeZoneName))
    forge = choose_forge(find_origin(checkout), flags.provider, flags.forge_url, flags.slug, questions)
    engine = _engine(flags, questions)
    schedule = schedule or questions.ask(f"When should it run? ({FORMS})", reader_of(ScheduleText), DEFAULT_SCHEDULE)
    timezone = timezone or questions.ask("In which time zone?", reader_of(TimeZoneName), "UTC")
    actions = _actions(flags, forge["provider"], questions)
    if workflows := flags.workflow or (actions and _ask_workflow(checkout, questions)):
        forge["required_workflows"] = list(dict.fromkeys(workflows))
    rules = next((name for name in _RULE_FILES if _can_be_committed(checkout, name)), None)
    return Choices(forge, engine, schedule, timezone, actions, rules)


def _engine(flags: Flags, questions: Questions) -> Data:
    name = flags.engine or ("command" if flags.command else None)
    options = ", ".join(f"--engine {agent}" for agent in AGENTS)
    name = name or questions.require(
        f"What should make the changes? ({', '.join(AGENTS)}, or command for a program of your own)",
        one_of((*AGENTS, FIXER_ENGINE)),
        f"say what makes the changes; add {options}, or --engine command --command PROGRAM",
    )
    if name == FIXER_ENGINE:
        return _command_engine(flags, questions)
    if flags.engine and (flags.command or flags.review_command):
        questions.refuse("conflicting-keys", f"{name} takes no command; leave that out, or use --engine command")
    model = given("--model", flags.model, reader_of(Text))
    model = model or questions.ask(f"Which model? (empty lets {name} choose)", reader_of(Text), "")
    return {"name": name, **({"model": model} if model else {})}


def _command_engine(flags: Flags, questions: Questions) -> Data:
    if flags.model:
        questions.refuse("conflicting-keys", "a command has no model; leave out --model")
    lines = {
        "argv": given("--command", flags.command, _command_line)
        or questions.require(
            "The command that makes a change",
            _command_line,
            '--engine command needs its program; add it, as in --command "ruff check --fix-only ."',
        ),
        "review_argv": given("--review-command", flags.review_command, _command_line),
    }
    return {"name": "command", **{key: shlex.split(line) for key, line in lines.items() if line}}


def _command_line(text: str) -> str:
    try:
        words = shlex.split(text)
    except ValueError:
        raise ValueError("a quote or a backslash is left open; close it") from None
    if not words or {"&&", "||", "|", ";", ">", "<"} & set(words):
        raise ValueError("give one program and its arguments; for a shell's syntax, write sh -c '...'")
    return text


def _actions(flags: Flags, provider: str, questions: Questions) -> Data:
    hosted = flags.visibility or flags.wake_minutes
    if flags.backend == "local" and hosted:
        questions.refuse("conflicting-keys", "--visibility and --wake-minutes need --backend actions; leave them out")
    if flags.backend == "local" or not (flags.backend or hosted):
        return {}
    if provider in FORGES and not FORGES[provider].has_actions:
        questions.refuse("conflicting-keys", "GitHub Actions needs a repository on GitHub; use --backend local")
    question = "Is the repository public or private?"
    visibility = flags.visibility or questions.ask(question, one_of(tuple(_WAKE_MINUTES)), "public")
    return {"visibility": visibility, "wake_minutes": flags.wake_minutes or _WAKE_MINUTES[visibility]}


def _ask_workflow(checkout: Path, questions: Questions) -> list[str]:
    found = ", ".join(sorted(file.name for file in checkout.glob(".github/workflows/*.y*ml")))
    hint = f" (there are {found})" if found else ""
    message = f"--backend actions needs a workflow that must pass first; add --workflow FILE{hint}"
    return [questions.require(f"Which workflow must pass before a change is proposed?{hint}", reader_of(Text), message)]


def _can_be_committed(checkout: Path, name: str) -> bool:
    """A run reads the file from a commit, so a symlink or a file that git ignores is of no use."""
    file = checkout / name
    with open_git(checkout) as git:
        return file.is_file() and not file.is_symlink() and not git.check_ignore(name, with_exceptions=False)


def choose_forge(origin: Origin, provider: str | None, url: str | None, slug: str | None, questions: Questions) -> Data:
    """The `[forge]` table: from the flags, else the checkout's origin, else a question."""
    url = given("--forge-url", url, reader_of(ServerUrl))
    slug = given("--slug", slug, reader_of(Slug))
    if provider is None and not (url and origin.on_this_machine):
        provider = origin.provider
    provider = provider or (url and provider_at(urlsplit(url).hostname or "")) or _ask_provider(origin, url, questions)
    spec = FORGES.get(provider)
    if spec and not spec.hosted and url:
        servers = list_hosted_forges("{self_hosted_title}", " and ")
        questions.refuse("conflicting-keys", f"--forge-url is for {servers}; leave it out")
    if spec is None or not spec.hosted:
        return {"provider": provider, **({"slug": slug} if slug else {})}
    url = url or _server(origin.on(spec), spec, questions)
    origin = origin.on(spec, url)
    for other in FORGES.values():
        if url and url == other.default_url and other is not spec:
            fix = f"name the {spec.title} server with --forge-url"
            questions.refuse("conflicting-keys", f"that is {other.title}, and not {spec.title}; {fix}")
    slug = slug or origin.slug or _ask_slug(questions)
    return {"provider": provider, "slug": slug, **({} if url and url == spec.default_url else {"url": url})}


def _ask_provider(origin: Origin, url: str | None, questions: Questions) -> str:
    titles = list_hosted_forges("{title}")
    if _is_unsupported(origin) and not url:
        fix = f"name a copy on {titles} with --provider and --forge-url, or pass --provider local"
        questions.refuse("forge-unsupported", f"Touchstone cannot open pull requests on {origin.host}; {fix}")
        return ""
    place = url or origin.host
    more = "" if url or origin.server else ", and --forge-url https://HOST"
    servers, flags = list_hosted_forges("{self_hosted_title}"), list_hosted_forges("--provider {name}")
    return questions.require(
        f"Is {place} {titles}? ({', '.join(HOSTED_FORGES)})",
        one_of(tuple(HOSTED_FORGES)),
        f"{place} could be {servers}; add {flags}{more}",
    )


def _server(origin: Origin, spec: ForgeSpec, questions: Questions) -> str:
    question = "The server's web address"
    if origin.server and not _is_unsupported(origin):
        # A long path may start with a folder that the server is under, or with a group.
        is_long = spec.nests_groups and origin.path.count("/") > 1
        guessed = (origin.over_ssh or is_long) and origin.provider is None
        return questions.ask(question, reader_of(ServerUrl), origin.server) if guessed else origin.server
    example = spec.default_url or "https://HOST"
    message = f"the origin does not give the server's web address; add it, as in --forge-url {example}"
    return questions.require(f"{question}, such as {example}", reader_of(ServerUrl), message)


def _is_unsupported(origin: Origin) -> bool:
    """A host on the list stops being unsupported once a catalog row claims it."""
    return origin.provider is None and origin.host in _UNSUPPORTED_HOSTS


def _ask_slug(questions: Questions) -> str:
    message = "the origin does not name the repository; add --slug OWNER/NAME"
    return questions.require("The repository there, as owner/name", reader_of(Slug), message)


@dataclass(frozen=True)
class StackFlags:
    profiles: Sequence[str] = ()
    declined: Sequence[str] = ()
    package_managers: Sequence[str] = ()


def choose_stack(
    checkout: Path, flags: StackFlags, existing: Mapping[str, KnownTarget], questions: Questions
) -> Detection:
    """Detects the stack, and asks about what the files leave open."""
    tree, profiles, managers = CheckoutTree(checkout), list(flags.profiles), list(flags.package_managers)

    def run_detection() -> Detection:
        return detect(tree, profiles=profiles, package_managers=managers, existing=existing)

    # The lockfile comes first, as it may give the version that a candidate lacks.
    detection = run_detection()
    while detection.rivals and questions.interactive:
        managers.append(_choose_manager(detection.rivals[0], questions))
        detection = run_detection()
    for conflict in detection.rivals:
        _choose_manager(conflict, questions)
    open_profiles = {each.profile: each.reason for each in detection.candidates if each.profile not in flags.declined}
    confirmed = [name for name, why in open_profiles.items() if not detection.rivals and _confirm(name, why, questions)]
    profiles += confirmed
    return run_detection() if confirmed else detection


def _choose_manager(conflict: RivalLockfiles, questions: Questions) -> str:
    files = " and ".join(conflict.lockfiles)
    flags = " or ".join(f"--package-manager {name}" for name in conflict.managers)
    return questions.require(
        f"There are {files}. Which package manager is in use? ({', '.join(conflict.managers)})",
        one_of(conflict.managers),
        f"there are {files}; say which is in use with {flags}",
    )


def _confirm(profile: str, reason: str, questions: Questions) -> bool:
    answer = questions.require(
        f"This may be a {profile} project, but {reason}. Treat it as one? (y, n)",
        one_of(("y", "n", "yes", "no")),
        f"this may be a {profile} project, but {reason}; add --profile {profile} or --no-profile {profile}",
    )
    return answer.startswith("y")
