"""The fleet's hub, for a repository that has one."""

from collections.abc import Iterator

from touchstone.app.hub import probe
from touchstone.core.container import hub_url
from touchstone.core.errors import TouchstoneError
from touchstone.doctor.results import Result, failed, passed, warned
from touchstone.doctor.subject import Subject


def check_hub(subject: Subject) -> Iterator[Result]:
    if not (url := hub_url()):
        return
    if subject.offline:
        yield warned("hub", f"the hub at {url} was not asked", "run doctor without --offline")
        return
    try:
        probe(subject.repository)
    except TouchstoneError as error:
        fix = "start the hub, or correct its address" if error.code == "hub-unavailable" else "give it its own token"
        yield failed("hub", str(error), f"{fix}; until then no run starts")
    else:
        yield passed("hub", f"the hub at {url} knows this member")
