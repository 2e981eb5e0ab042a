"""What the runner concludes about a candidate without running anything."""

from touchstone.core.answers import Finding
from touchstone.core.credentials import find_credentials
from touchstone.core.errors import Blocked
from touchstone.core.risk import Assessment, assess
from touchstone.pipeline.loop import Loop
from touchstone.system import secrets
from touchstone.system.changes import Changes


def assessment_of(loop: Loop, changes: Changes, finding: Finding) -> Assessment:
    return assess(finding.risk, changes.files, loop.policy)


def refuse_credentials(changes: Changes, finding: Finding) -> None:
    """Whole files are read, as a patch hides what a binary one holds. What the base had already is no news."""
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
