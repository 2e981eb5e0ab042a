"""What a repository outside a fleet decides for itself, from the flags and the answers."""

import shlex
from dataclasses import dataclass, fields
from pathlib import Path

from touchstone.config.toml.document import Data
from touchstone.config.values import ScheduleText, TimeZoneName
from touchstone.core.catalog import AGENTS, ARGV_ENGINES, FORGES
from touchstone.core.tables import Text
from touchstone.forges.common.origin import find_origin
from touchstone.onboarding.forge import choose_forge
from touchstone.onboarding.questions import Questions, given, one_of, reader_of
from touchstone.system.git import Git

DEFAULT_SCHEDULE = "weekly@MON,03:00"
_RULE_FILES = ("AGENTS.md", "CLAUDE.md")
_WAKE_MINUTES = {"public": 15, "private": 60}


@dataclass(frozen=True)
class Flags:
    """Those of `init` that a fleet would decide, by their names on the command line."""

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
    forms = "hourly, daily@HH:MM or weekly@DAY,HH:MM"
    schedule = schedule or questions.ask(f"When should it run? ({forms})", reader_of(ScheduleText), DEFAULT_SCHEDULE)
    timezone = timezone or questions.ask("In which time zone?", reader_of(TimeZoneName), "UTC")
    actions = _actions(flags, forge["provider"], questions)
    if workflows := flags.workflow or (actions and _ask_workflow(checkout, questions)):
        forge["required_workflows"] = list(dict.fromkeys(workflows))
    rules = next((name for name in _RULE_FILES if _is_own_file(checkout, name)), None)
    return Choices(forge, engine, schedule, timezone, actions, rules)


def _engine(flags: Flags, questions: Questions) -> Data:
    name = flags.engine or ("command" if flags.command else None)
    options = ", ".join(f"--engine {agent}" for agent in AGENTS)
    name = name or questions.insist(
        f"What should make the changes? ({', '.join(AGENTS)}, or command for a program of your own)",
        one_of((*AGENTS, *ARGV_ENGINES)),
        f"say what makes the changes; add {options}, or --engine command --command PROGRAM",
    )
    if name in ARGV_ENGINES:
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
        or questions.insist(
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
    return [questions.insist(f"Which workflow must pass before a change is proposed?{hint}", reader_of(Text), message)]


def _is_own_file(checkout: Path, name: str) -> bool:
    """A run reads it from a commit, so one that git ignores, or a link, would not do."""
    file = checkout / name
    return file.is_file() and not file.is_symlink() and Git(checkout).optional("check-ignore", "-q", name) is None
