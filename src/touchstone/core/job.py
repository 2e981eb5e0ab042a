"""What a run is asked to do."""

from typing import Any, Literal

from pydantic import model_serializer, model_validator

from touchstone.core.answers import Value
from touchstone.core.leads import Assignment

Mode = Literal["publish", "shadow", "dry_run"]
Cause = Literal["checks-failed", "conflict", "changes-requested"]


class Said(Value):
    """A comment in a pull request's thread, which is untrusted. Touchstone's own have no `author`."""

    author: str | None
    text: str
    place: str = ""
    """The path and the line that the comment is on. `lines` holds the code there."""
    lines: str = ""
    is_request: bool = False


class FollowUp(Value):
    """A repair of an open pull request. `evidence` is untrusted: a check's output, or a maintainer's words."""

    finding: str
    loop: str
    cause: Cause
    evidence: str = ""
    seen: str | None = None
    """If a maintainer asked, the id of the thread's last comment then.

    `request` is that of the last one that asked for a change.
    """
    request: str | None = None
    thread: tuple[Said, ...] = ()
    left_out: int = 0
    """How many comments did not fit in `thread`."""

    @property
    def is_requested(self) -> bool:
        return self.cause == "changes-requested"


class IssueLead(Value):
    """An issue, as it stood when a run took it up. Its title and body are untrusted.

    `base` is the commit at that time, and `policy` a digest of the loop's settings.
    """

    number: int
    url: str
    title: str
    body: str
    labelled_by: str
    labelling: str
    """The forge's id for that event."""
    base: str
    policy: str


class GivenUp(Value):
    """What to say on an issue that could not be done. `labelling` is the event that gave it its `label`."""

    loop: str
    number: int
    label: str
    labelling: str
    text: str


class Audit(Value):
    """Find one thing to fix."""


class FixIssue(Value):
    """Fix the issue with this number."""

    number: int


class Revise(Value):
    """Repair an open pull request."""

    follow_up: FollowUp


class Republish(Value):
    """Publish the change of a saved run as it is. `issue` is the number of the issue that it fixes."""

    saved_run: str
    issue: int | None = None
    assignment: Assignment | None = None


class Assigned(Value):
    """Do what the fleet's hub has handed over, with the loop's engine, limits and labels."""

    assignment: Assignment


Work = Audit | FixIssue | Revise | Republish | Assigned


class Job(Value):
    """Only the mode `publish` writes to the forge, and `dry_run` also leaves no progress or coverage behind."""

    loop: str
    work: Work = Audit()
    mode: Mode = "publish"

    @property
    def key(self) -> str:
        """Jobs with one key are the same job, whatever their mode."""
        match self.work:
            case Republish(saved_run=name):
                return f"{self.loop} publish {name}"
            case Revise(follow_up=follow_up):
                return f"{self.loop} {follow_up.finding}"
            case FixIssue(number=number):
                return f"{self.loop} #{number}"
            case Assigned(assignment=assignment):
                return f"{self.loop} {assignment.id}"
        return self.loop

    @property
    def assignment(self) -> Assignment | None:
        return self.work.assignment if isinstance(self.work, Assigned | Republish) else None

    @property
    def follow_up(self) -> FollowUp | None:
        return self.work.follow_up if isinstance(self.work, Revise) else None

    @property
    def saved_run(self) -> str | None:
        return self.work.saved_run if isinstance(self.work, Republish) else None

    @property
    def issue(self) -> int | None:
        work = self.work
        return work.number if isinstance(work, FixIssue) else work.issue if isinstance(work, Republish) else None

    @property
    def dry_run(self) -> bool:
        return self.mode == "dry_run"

    def in_loop(self, *, shadow: bool) -> "Job":
        """The job in its loop's current mode. A person who republishes a change overrides shadow mode."""
        mode = "dry_run" if self.dry_run else "shadow" if shadow and not self.saved_run else "publish"
        return self.model_copy(update={"mode": mode})

    @model_serializer
    def _stored(self) -> dict[str, Any]:
        work = {"follow_up": self.follow_up, "issue": self.issue, "dry_run": self.dry_run, "candidate": self.saved_run}
        return {"loop": self.loop, **work, **({"assignment": self.assignment} if self.assignment else {})}

    @model_validator(mode="before")
    @classmethod
    def _from_stored(cls, data: Any) -> Any:
        if not (isinstance(data, dict) and data.keys() & {"follow_up", "issue", "dry_run", "candidate"}):
            return data
        work = work_on(data.get("issue"))
        if data.get("candidate"):
            work = Republish(saved_run=data["candidate"], issue=data.get("issue"), assignment=data.get("assignment"))
        elif data.get("follow_up"):
            work = Revise(follow_up=data["follow_up"])
        elif data.get("assignment"):
            work = Assigned(assignment=data["assignment"])
        return {"loop": data.get("loop"), "work": work, "mode": "dry_run" if data.get("dry_run") else "publish"}


def work_on(issue: int | None) -> Work:
    return Audit() if issue is None else FixIssue(number=issue)
