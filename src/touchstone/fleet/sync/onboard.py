"""Gives a member that has no targets those that its default branch shows."""

from dataclasses import dataclass

from touchstone.config.checks.faults import settle
from touchstone.config.disabled_gates import enabling_lines
from touchstone.config.files import CommitFiles
from touchstone.config.locate import CONFIG_NAME, GENERATED_PATH
from touchstone.config.staged import StagedFiles, with_link
from touchstone.fleet.project.member import MINIMAL_CONFIG, Member, own_document, resolve_member
from touchstone.fleet.sync.drift import changes
from touchstone.stacks.detect import detect
from touchstone.stacks.generated import render_generated
from touchstone.stacks.model import Detection
from touchstone.stacks.tree import CommitTree


@dataclass(frozen=True)
class Onboarding:
    detection: Detection
    gate_lines: list[str]


def proposed_files(member: Member, files: CommitFiles) -> tuple[dict[str, bytes | None], Onboarding | None]:
    """Targets come along with another change. Their absence alone is no reason for a pull request."""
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
    return wanted, Onboarding(detection, list(enabling_lines(after.settings, after.stack)))
