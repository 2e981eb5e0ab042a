"""A pipeline file. It has no key for verify or for a gate, so it cannot skip verify or enable a gate."""

from typing import Annotated, Literal

from pydantic import Field

from touchstone.core.tables import PhaseWord, Positive, Table, Text

# The outcomes of the outputs whose form is Touchstone's own.
FIXED_OUTCOMES = {"finding": ("proposed", "none"), "verdict": ("approve", "reject", "skipped")}
REPAIR = "repair"


class Transition(Table):
    outcome: PhaseWord
    """The phase's outcome that takes this way."""
    target: PhaseWord | None = None
    """The next phase. Without one the pipeline ends, and the outcome must be in `terminal_outcomes`."""
    pause: bool = False
    """Whether a person must approve before the next phase."""
    max_traversals: Positive | None = None
    """How often one run may take this way."""
    publish: bool = True
    """At an end: whether a change, if there is one, goes on to verify."""


class Phase(Table):
    name: PhaseWord
    """Its name, which is also its artifact's."""
    output: Literal["finding", "verdict", "markdown", "json"]
    """What it gives: a change, a review of the change, or a document."""
    brief: Text | None = None
    """`builtin:<name>`, or a path beside this file. Unset, a finding has the loop's and a verdict the reviewer's."""
    engine: Text | None = None
    """A named engine. Unset, it is the loop's."""
    inputs: list[PhaseWord] = []
    """The earlier phases whose artifacts it is given."""
    required_headings: list[Text] = []
    """For `markdown`: the headings that it must have, each with something under it."""
    json_schema: Text | None = None
    """For `json`: the path, beside this file, of the JSON Schema that it must pass."""
    mutation: Literal["read-only", "repository-write", "allowlist"] = "read-only"
    """What it may change."""
    allowlist: list[Text] = []
    """For `allowlist`: the paths that it may change."""
    repair: bool = True
    """For `finding`: whether a failed gate gives it one chance to repair."""
    approval_conditions: list[PhaseWord] = []
    """For a document: the reasons for which it may ask for a person's approval."""
    stop_conditions: list[PhaseWord] = []
    """For a document: the reasons for which it may stop the run."""
    max_visits: Positive | None = None
    """How often one run may come here."""
    transitions: Annotated[list[Transition], Field(min_length=1, max_length=50)]
    """One for each outcome."""


class PipelineFile(Table):
    version: Literal[1]
    """The format's version."""
    start: PhaseWord
    """The first phase."""
    terminal_outcomes: Annotated[list[PhaseWord], Field(min_length=1)]
    """The outcomes that may end a run."""
    phases: Annotated[list[Phase], Field(min_length=1, max_length=100)]
    """Each is a table, [[phases]]."""


class PhaseGraph(Table):
    """A checked file, with the text of every brief and schema that it names, by that name."""

    file: PipelineFile
    texts: dict[str, str]
    digest: str

    def phase(self, name: str | None) -> Phase:
        """With no name, the first."""
        return next(phase for phase in self.file.phases if phase.name == (name or self.file.start))
