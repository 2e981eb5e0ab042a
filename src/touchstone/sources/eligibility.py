"""Why an issue is left alone."""

import re
from collections.abc import Iterable
from itertools import takewhile

from touchstone.ports.forge import Adapter, PullRequest
from touchstone.ports.issues import Issue, Labelling
from touchstone.ports.marker import marker_of


def withdrawal(issue: Issue, label: str) -> str | None:
    """What stops even work that has begun."""
    if not issue.is_open:
        return "it is closed"
    if issue.labelling is None:
        return f'nobody is known to have given it the label "{label}"'
    return "it is assigned to someone" if issue.assigned else None


def distrust(labelling: Labelling) -> str | None:
    if not labelling.by_a_writer:
        return f"it was labelled by {labelling.by}, who has no write access; a maintainer must label it again"
    if not labelling.text_stands:
        return "it may have been edited since it was labelled; read it, then remove the label and apply it again"
    return None


def pull_request_for(issue: Issue, labelling: Labelling, forge: Adapter, live: Iterable[PullRequest]) -> str | None:
    """One of ours that has ended counts until the issue is labelled again."""
    if claiming := next((pull for pull in live if _is_for(pull, issue)), None):
        return f"it has the pull request {claiming.url}"
    # Issues and pull requests share their numbers, so ours has a higher one.
    for pull in takewhile(lambda pull: pull.number > issue.number, forge.newest_pull_requests()):
        if pull.ours and _is_for(pull, issue) and forge.opened_at(pull.number) >= labelling.at:
            return f"it had the pull request {pull.url}; label it again for another"
    return None


def _is_for(pull: PullRequest, issue: Issue) -> bool:
    if marker := marker_of(pull):
        return marker.issue == issue.number
    reference = rf"(?:(?<![\w&/])#{issue.number}|{re.escape(issue.url)})\b"
    return re.search(reference, f"{pull.title}\n{pull.body}") is not None
