"""The files and the text of a proposal. The text's last line records what it proposes, so the forge holds all state."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from touchstone.config.checks.faults import settle
from touchstone.config.files import CommitFiles, StagedFiles
from touchstone.config.gates import WHITESPACE_GATE, runs_tests, targets_of
from touchstone.config.loader import Config, Resolution
from touchstone.config.locate import CONFIG_NAME, GENERATED_PATH
from touchstone.config.schema import Gate, Settings
from touchstone.config.toml.edits import toml_key, toml_value, with_link
from touchstone.core import sanitize
from touchstone.core.errors import TouchstoneError
from touchstone.fleet.project.member import FRAGMENT_PATH, MINIMAL_CONFIG, Member, own_document, resolve_member
from touchstone.fleet.project.shared_files import FOLDER
from touchstone.fleet.sync.drift import Difference, changes, diff_lines
from touchstone.fleet.sync.upstream import Upstream
from touchstone.stacks import current
from touchstone.stacks.detect import detect
from touchstone.stacks.generated import render_generated
from touchstone.stacks.model import Detection
from touchstone.stacks.tree import CommitTree
from touchstone.system.templates import render

WITHDRAWN, DUPLICATE = "withdrawn", "duplicate"
_MARK = re.compile(r"<!-- touchstone-sync: (\w+) -->\s*\Z")
_LIST_CHARACTERS, _LINE_CHARACTERS = 15_000, 500


@dataclass(frozen=True)
class Onboarding:
    """The targets detected for a member that has none, and its configuration once it has them."""

    detection: Detection
    resolution: Resolution


def proposed_files(member: Member, files: CommitFiles) -> tuple[dict[str, bytes | None], Onboarding | None]:
    """The files to propose. A member with no targets also gets detected ones, but only along with another change."""
    wanted, own = changes(member, files), own_document(files)
    has_targets = own is not None and bool(own.data.keys() & {"generated", "target"})
    if not wanted or has_targets or files.read(GENERATED_PATH) is not None:
        return wanted, None
    detection = detect(CommitTree(files.mirror, files.commit))
    before = resolve_member(member.layers, member.delivery, files).settings
    content = wanted.get(CONFIG_NAME) or files.read(CONFIG_NAME) or MINIMAL_CONFIG
    wanted[GENERATED_PATH] = render_generated(detection, before.loop if before else ())
    wanted[CONFIG_NAME] = with_link(content, "generated", GENERATED_PATH)
    written = {path: content for path, content in wanted.items() if content is not None}
    after = resolve_member(member.layers, member.delivery, StagedFiles(files, written))
    settle(after.faults)
    assert after.settings
    return wanted, Onboarding(detection, after)


def mark_of(body: str) -> str | None:
    """What the marker at the end of a proposal holds: the fragment's digest, WITHDRAWN or DUPLICATE."""
    match = _MARK.search(body)
    return match[1] if match else None


def marked(body: str, mark: str) -> str:
    return f"{_MARK.sub('', body).rstrip()}\n\n<!-- touchstone-sync: {mark} -->"


def describe(
    fleet: str,
    member: Member,
    upstream: Upstream,
    wanted: Mapping[str, bytes | None],
    onboarding: Onboarding | None,
    found: Sequence[Difference],
) -> str:
    own = own_document(upstream.files)
    lines = [sanitize.shorten(line, _LINE_CHARACTERS) for line in diff_lines(found)]
    shown = _fitting(lines)
    stored = onboarding.resolution if onboarding else resolve_member(member.layers, member.delivery, upstream.files)
    assert stored.settings
    detected, obstacle = _as_detected(Config(stored.settings, upstream.files, [], stored.stack), upstream)
    gates = _gates(detected)
    running = [(target, gate) for target, gate in gates if gate.enabled]
    # An entry loads only if the committed files know its target.
    known = [(target, gate) for target, gate in running if target in stored.settings.target]
    # People copy an example, so it turns off the tests only if there is no other gate.
    examples = (_turning_off(*each) for each in sorted(known, key=lambda each: runs_tests(each[1])))
    return render(
        "fleet-pull-request.md.j2",
        fleet=sanitize.line(fleet, 100),
        settings=upstream.settings,
        fragment=FRAGMENT_PATH,
        config=CONFIG_NAME,
        wanted=wanted,
        folder=FOLDER,
        shares_files=any(path.startswith(FOLDER) for path in wanted),
        has_config=own is not None,
        gains_extends=own is not None and "extends" not in own.data,
        diff=sanitize.code_block("\n".join(shown)).replace("text", "diff", 1) if shown else None,
        lines_left_out=len(lines) - len(shown),
        generated=GENERATED_PATH,
        onboarding=onboarding,
        running=[(target, shlex.join(gate.argv)) for target, gate in running],
        off=[(target, shlex.join(gate.argv)) for target, gate in gates if not gate.enabled],
        turning_off=next(filter(None, examples), None),
        obstacle=obstacle,
    )


def _as_detected(config: Config, upstream: Upstream) -> tuple[Settings, str | None]:
    """The settings with the targets that a run would find now, and what would keep its tests from running."""
    if not current.is_detecting(config):
        return config.settings, None
    try:
        return current.with_targets_of(config, CommitTree(upstream.mirror, upstream.commit)).settings, None
    except TouchstoneError as error:
        return config.settings, str(error)


def _gates(settings: Settings) -> list[tuple[str, Gate]]:
    """Each gate that runs the repository's code, with its target's id."""
    gates = ((name, gate) for name, target in targets_of(settings).items() for gate in target.validation)
    return [(name, gate) for name, gate in gates if gate.argv != WHITESPACE_GATE.argv]


def _turning_off(target: str, gate: Gate) -> str | None:
    """The lines that turn a gate off, unless they are too long to show."""
    text = f"[[{toml_key(('target', target, 'validation'))}]]\nargv = {toml_value(gate.argv)}\nenabled = false"
    return text if len(text) <= _LINE_CHARACTERS else None


def _fitting(texts: list[str]) -> list[str]:
    totals = accumulate(map(len, texts))
    return [text for text, total in zip(texts, totals, strict=True) if total <= _LIST_CHARACTERS]
