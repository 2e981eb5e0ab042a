"""What people do to issues on Gitea."""

import time
from datetime import datetime

from tests.support.forges.hosted import MAINTAINER, STRANGER


def open_issue(repository, title, body="", by=STRANGER):
    return repository.api("POST", "/issues", {"title": title, "body": body}, by)["number"]


def label_issue(repository, number, name, by=MAINTAINER):
    """Applies the label afresh, and again if Gitea's clock ticked between the event and the issue's own time."""
    known = {label["name"]: label for label in repository.listing("/labels?")}
    label = known.get(name) or repository.api("POST", "/labels", {"name": name, "color": "#eeeeee"})
    while True:
        repository.api("DELETE", f"/issues/{number}/labels/{label['id']}", by=by)
        repository.api("POST", f"/issues/{number}/labels", {"labels": [label["id"]]}, by)
        event = repository.listing(f"/issues/{number}/timeline?")[-1]
        if event["created_at"] >= repository.api("GET", f"/issues/{number}")["updated_at"]:
            return number


def edit_issue(repository, number, by=MAINTAINER, **fields):
    """Such as `title`, `body`, `state` or `assignees`. Gitea counts in seconds, so this waits for the next."""
    last = datetime.fromisoformat(repository.api("GET", f"/issues/{number}")["updated_at"])
    time.sleep(max(0, last.timestamp() + 1.05 - time.time()))
    repository.api("PATCH", f"/issues/{number}", fields, by)
