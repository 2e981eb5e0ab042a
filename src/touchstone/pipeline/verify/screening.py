"""What the runner concludes about a candidate without running anything."""

from collections.abc import Iterator

from touchstone.config.loop import Loop
from touchstone.core.answers import Finding
from touchstone.core.candidate import Evidence
from touchstone.core.credentials import find_credentials
from touchstone.core.errors import Blocked
from touchstone.core.patches import written_files
from touchstone.core.patches.code_text import Edit
from touchstone.core.patches.conflict_markers import count_markers
from touchstone.core.patches.risk import Assessment, assess
from touchstone.core.patches.weakening import bears_on_tests, weakenings
from touchstone.pipeline.verify.proof.defect import holds_defect
from touchstone.system import secrets
from touchstone.system.changes import Changes


def assessment_of(loop: Loop, changes: Changes, finding: Finding, evidence: Evidence | None = None) -> Assessment:
    """With no `evidence` from the runners' reports, edits to tests are judged by their text alone."""
    by_path = assess(finding.risk, changes.files, loop.policy)
    paths = [change.path for change in changes.files if bears_on_tests(change.path)]
    edits = [Edit(path, changes.old_text(path), changes.new_text(path)) for path in paths]
    flipped = (f"{path} changes only its line endings" for path in changes.with_flipped_endings())
    weakened = (*evidence.lost, *weakenings(edits, evidence.reported)) if evidence else weakenings(edits)
    escalations = (*by_path.escalations, *weakened, *written_files.escalations(changes.written), *flipped)
    refusals = (*by_path.refusals, *_conflicts(changes), *written_files.refusals(changes.written))
    if finding.defect and holds_defect(changes, finding.defect):
        refusals += (f"{finding.defect.path} still holds the deliberate defect",)
    risk = "high" if escalations or refusals else by_path.risk
    return Assessment(risk=risk, escalations=escalations, refusals=refusals)


def _conflicts(changes: Changes) -> Iterator[str]:
    sources = {file.new.path: file.old.path for file in changes.written if file.old}
    for path in (file.new.path for file in changes.written if b"\0" not in file.content):
        found = count_markers(path, changes.new_text(path))
        if found and (path not in sources or found > count_markers(path, changes.old_text(sources[path]))):
            yield f"{path} holds a conflict marker"


def refuse_credentials(changes: Changes, finding: Finding) -> None:
    """Raise if the change adds a credential. Whole files are read, as a patch hides what a binary one holds."""
    known = secrets.known()
    inherited = find_credentials(changes.old_contents(), known)
    places = {
        "the changed files": find_credentials(changes.new_contents(), known) - inherited,
        "a file's name": find_credentials("\n".join(change.path for change in changes.files), known),
        "the finding's text": find_credentials("\n".join(map(str, finding.model_dump().values())), known),
    }
    for place, found in places.items():
        if found:
            raise Blocked("credential-found", f"there is a credential in {place}; the change was discarded")


def refuse_credentials_in(text: str, place: str) -> None:
    if find_credentials(text, secrets.known()):
        raise Blocked("credential-found", f"there is a credential in {place}; it was discarded")
