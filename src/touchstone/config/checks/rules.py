"""Rules between keys, which the schema cannot express."""

import posixpath
import re
from collections.abc import Iterator

from touchstone.config.checks.authority import gates
from touchstone.config.checks.engines import engine_faults
from touchstone.config.checks.faults import Fault, conflict, incomplete, missing, quoted, suggest
from touchstone.config.files import BUILTIN, BUILTIN_BRIEFS, Files, review_brief_path
from touchstone.config.phases.loader import BUILTIN_PIPELINES, read_pipeline, reference_complaint
from touchstone.config.schema import AutonomySettings, Settings, SourceSettings
from touchstone.config.toml.document import Data, array, plain_text, table
from touchstone.config.toml.lines import Key
from touchstone.config.values import LABEL_LENGTH, is_slug
from touchstone.core.autonomy.levels import LEVELS, lowest
from touchstone.core.catalog import DEFAULT_FORGE, FORGES, LINTERS
from touchstone.core.errors import ConfigError

_BUILTINS = tuple(BUILTIN + name for name in BUILTIN_BRIEFS)
_SHELLS = ("sh", "bash", "dash", "zsh", "pwsh", "cmd")
_SECRET_VARIABLE = re.compile("TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|API_KEY|PRIVATE_KEY|CREDENTIAL")
_LONGEST_UNLABELLED = LABEL_LENGTH - len("touchstone:")
_LONGEST_MONTH = 31


def broken_rules(data: Data, files: Files | None) -> Iterator[Fault]:
    """Faults between keys. It reads unchecked data, so that they are reported together with the schema's.

    Without `files`, the repository's briefs, pipelines and targets are not checked.
    """
    engines = _engines(table(data.get("engine")))
    yield from forge_faults(table(data.get("forge")))
    for name, engine in engines.items():
        yield from engine_faults(("engine",) if name == "default" else ("engine", name), engine)
    for name, loop in table(data.get("loop")).items():
        yield from _loop(name, table(loop), engines)
        yield from _brief(("loop", name, "brief"), table(loop).get("brief"), files)
        yield from _source(("loop", name, "source"), table(loop))
    if files is not None:
        yield from _target_references(data)
        yield from _loop_for_the_fleet(table(data.get("fleet_search")).get("loop"), table(data.get("loop")))
    for key, gate in gates(data):
        yield from _shell_gate(key, gate)
    yield from _targets_without_path(table(data.get("target")))
    yield from _pipelines(table(data.get("loop")), files, engines)
    yield from _git(table(data.get("git")))
    yield from _execution(table(data.get("execution")))
    yield from _harness(table(data.get("harness")))


def _pipelines(loops: Data, files: Files | None, engines: dict[str, Data]) -> Iterator[Fault]:
    """Faults in the pipeline files that the loops name. Built-in pipelines are not read."""
    references = set()
    for name, loop in loops.items():
        reference = table(loop).get("pipeline")
        if not isinstance(reference, str) or "\0" in reference or reference in BUILTIN_PIPELINES:
            continue
        if complaint := reference_complaint(files, reference):
            yield Fault("unknown-pipeline", ("loop", name, "pipeline"), complaint)
        else:
            references.add(reference)
    if files:
        for reference in sorted(references):
            yield from read_pipeline(files, reference, engines).faults


def _targets_without_path(targets: Data) -> Iterator[Fault]:
    """Faults for target tables with no path, which were most likely meant for a detected target."""
    placed = [name for name, target in targets.items() if "path" in table(target)]
    for name in targets if placed else ():
        if name not in placed:
            known = ", ".join(map(quoted, placed[:20]))
            message = f"there is no such target; use one of {known}, or give this new one a path"
            yield Fault("unknown-target", ("target", name), message)


def forge_faults(forge: Data) -> Iterator[Fault]:
    """Every rule that reads the slug belongs here, as a fleet checks the others once for members that are alike."""
    spec = FORGES.get(str(forge.get("provider", DEFAULT_FORGE.name)))
    if spec and spec.hosted and "slug" not in forge:
        yield missing(("forge", "slug"), 'add slug = "owner/name", or provider = "local"')
    if spec and spec.needs_url and "url" not in forge:
        yield incomplete(("forge", "provider"), f"{spec.title} needs forge.url; add the server's address")
    slug = str(forge.get("slug"))
    if spec and spec.hosted and not spec.nests_groups and slug.count("/") > 1 and is_slug(slug):
        hint = quoted("/".join(slug.split("/")[-2:]))
        message = f'on {spec.title}, a repository is written as "owner/name" (did you mean {hint}?)'
        yield conflict(("forge", "slug"), message)
    if "url" in forge and "slug" in forge and _ends_in_slug(str(forge["url"]), str(forge["slug"])):
        yield conflict(("forge", "url"), f"this is the repository's address; end it before {quoted(forge['slug'])}")


def _ends_in_slug(url: str, slug: str) -> bool:
    return url.lower().rstrip("/").removesuffix(".git").endswith(f"/{slug.lower()}")


def _engines(pool: Data) -> dict[str, Data]:
    named = {name: value for name, value in pool.items() if isinstance(value, dict) and name != "budget"}
    return {**named, "default": pool}


def _loop(name: str, loop: Data, engines: dict[str, Data]) -> Iterator[Fault]:
    engine = loop.get("engine", "default")
    if isinstance(engine, str) and engine not in engines:
        hint = suggest(engine, engines, "declare it as a table under [engine]")
        yield Fault("unknown-engine", ("loop", name, "engine"), f"unknown engine {quoted(engine)}{hint}")
    if "label" not in loop and len(name) > _LONGEST_UNLABELLED:
        fix = f"add a label, or shorten the name to {_LONGEST_UNLABELLED} characters"
        yield incomplete(("loop", name), f"its default label is too long for a forge; {fix}")
    # A layer that turns auto-merge off cannot remove a weaker layer's keys.
    if "auto_merge" not in loop and "autonomy" not in loop:
        for option in (option for option in loop if option.startswith("auto_merge_")):
            yield incomplete(("loop", name, option), "this needs auto_merge = true; add that, or remove this")
    autonomy = AutonomySettings().model_dump() | table(loop.get("autonomy"))
    start, ceiling = autonomy["start"], autonomy["ceiling"]
    if start in LEVELS and ceiling in LEVELS and lowest(start, ceiling) != start:
        message = f'"{start}" is above the ceiling, "{ceiling}"; lower this, or raise autonomy.ceiling'
        yield conflict(("loop", name, "autonomy", "start"), message)


def _source(key: Key, loop: Data) -> Iterator[Fault]:
    source = table(loop.get("source"))
    kind = source.get("kind")
    if source and "issue_label" in loop:
        yield conflict(key, "a loop works from issues or from a source; remove this or issue_label")
    if kind == "sarif" and "command" not in source:
        yield incomplete((*key, "kind"), '"sarif" needs a command; add command = ["program", "argument"]')
    if kind in LINTERS:
        for name in sorted(source.keys() & {"command", "report"}):
            yield conflict((*key, name), f'{kind} takes no {name}; use args, or set kind = "sarif"')
    if kind in ("ci", "flaky"):
        for name in sorted(source.keys() & (SourceSettings.model_fields.keys() - {"kind"})):
            yield conflict((*key, name), f'"{kind}" runs the test gates, and takes no {name}; remove this')


def _loop_for_the_fleet(name: object, loops: Data) -> Iterator[Fault]:
    if isinstance(name, str) and name not in loops:
        hint = suggest(name, loops, "declare it under [loop]")
        yield Fault("unknown-loop", ("fleet_search", "loop"), f"unknown loop {quoted(name)}{hint}")


def _brief(key: Key, reference: object, files: Files | None) -> Iterator[Fault]:
    if not isinstance(reference, str) or "\0" in reference or reference in _BUILTINS:
        return
    if not reference.startswith(BUILTIN) and files and files.read(reference) is not None:
        if complaint := _unreadable_brief(reference, files):
            yield Fault("unreadable-brief", key, complaint)
    elif reference.startswith(BUILTIN) or not set("./") & set(reference):
        # Every choice starts alike, so only a closer match than usual means anything.
        hint = suggest(BUILTIN + reference.split(":")[-1].strip(), _BUILTINS, closeness=0.8)
        yield Fault("unknown-brief", key, f"unknown brief {quoted(reference)}{hint}")
    elif files:
        message = f"there is no file {quoted(reference)}; add it, or correct the path"
        yield Fault("unknown-brief", key, message)


def _unreadable_brief(reference: str, files: Files) -> str | None:
    for path in filter(None, (reference, review_brief_path(reference))):
        try:
            if (content := files.read(path)) is not None:
                plain_text(content, path)
        except ConfigError as error:
            return f"{quoted(path)}: {error.problems[0].message}"
    return None


def _target_references(data: Data) -> Iterator[Fault]:
    known = table(data.get("target"))
    for section, field in (("loop", "targets"), ("target", "dependencies")):
        for name, entry in table(data.get(section)).items():
            for index, target in enumerate(array(table(entry).get(field))):
                if isinstance(target, str) and target not in known:
                    hint = suggest(target, known, "declare it under [target] in the repository")
                    key = (section, name, field, index)
                    yield Fault("unknown-target", key, f"unknown target {quoted(target)}{hint}")


def _shell_gate(key: Key, gate: Data) -> Iterator[Fault]:
    if gate.get("shell") is not True:
        return
    if gate.get("risk_acknowledged") is not True:
        yield incomplete((*key, "shell"), "a shell gate needs risk_acknowledged = true; add it")
    argv = array(gate.get("argv"))
    if argv and posixpath.basename(str(argv[0])) not in _SHELLS:
        yield conflict((*key, "argv"), f"with shell = true, start it with one of {', '.join(_SHELLS)}")


def _git(git: Data) -> Iterator[Fault]:
    for role in ("author", "operator"):
        name, email = f"{role}_name", f"{role}_email"
        for given, partner in ((name, email), (email, name)):
            if given in git and partner not in git:
                yield incomplete(("git", given), f"this goes together with {partner}; add it")
    if git.get("author") == "operator" and not git.keys() & {"operator_name", "operator_email"}:
        yield incomplete(("git", "author"), '"operator" needs operator_name and operator_email; add them')


def _execution(execution: Data) -> Iterator[Fault]:
    if execution.get("target") == "ssh" and "ssh" not in execution:
        yield incomplete(("execution", "target"), '"ssh" needs an [execution.ssh] table; add it')
    for variable in table(table(execution.get("ssh")).get("env")):
        if _SECRET_VARIABLE.search(variable.upper()):
            message = "this is named like a credential; set it on the remote host instead"
            yield Fault("pasted-credential", ("execution", "ssh", "env", variable), message)


def _harness(harness: Data) -> Iterator[Fault]:
    mode = harness.get("mode")
    needed = ("mode", "entrypoint", *(("source", "ref") if mode == "external" else ()))
    for name in needed if harness else ():
        if name not in harness:
            yield missing(("harness", name), f"this harness needs {', '.join(needed)}")
    for name in ("source", "ref"):
        if mode == "embedded" and name in harness:
            yield conflict(("harness", name), 'only mode = "external" takes this; remove it')


def unreachable_limits(settings: Settings) -> Iterator[Fault]:
    """Warns of each spending limit that a lower default would keep from ever being reached."""
    budget = settings.budget
    defaults = {"daily_usd", "monthly_usd"} - budget.model_fields_set
    chosen = list(_chosen_limits(settings))
    for key, dollars, days in chosen:
        if any(lower < dollars and span >= days for _, lower, span in chosen):
            continue  # Another limit that the user set is reached first.
        most = {"daily_usd": budget.daily_usd * days, "monthly_usd": budget.monthly_usd}
        if first := sorted(name for name in defaults if most[name] < dollars):
            stops = " and ".join(f"budget.{name} = {getattr(budget, name):g}" for name in first)
            message = (
                f"spending stops before ${dollars:,.2f}, at the default {stops}; "
                "set your own there, or under [defaults.budget] for a fleet"
            )
            yield Fault("budget-unreachable", key, message, "warning")


def _chosen_limits(settings: Settings) -> Iterator[tuple[Key, float, int]]:
    """Each limit in dollars that a person set, and the most days that it spans."""
    budget = settings.budget
    for name, days in (("daily_usd", 1), ("monthly_usd", _LONGEST_MONTH)):
        if name in budget.model_fields_set:
            yield ("budget", name), getattr(budget, name), days
    for name, engine in settings.engine.members.items():
        table = ("engine", "budget") if name == "default" else ("engine", name, "budget")
        for call in sorted(engine.budget.model_fields_set & {"audit", "review"}):
            yield (*table, call), getattr(engine.budget, call), 1
