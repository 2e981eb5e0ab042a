"""What a run asks again of a change that was made earlier, or elsewhere."""

from touchstone.config.loop import Loop
from touchstone.core.candidate import Review
from touchstone.core.errors import Blocked
from touchstone.core.run_state import Admission, Analysis, Progress
from touchstone.pipeline.analyze.authoring import candidate_of, reason_to_drop
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

_IMPORTED = Review(verdict="skipped", reason="This work was imported from another machine, so it is for a person.")


def check_base(progress: Progress, admission: Admission, mirror: Mirror) -> None:
    """What a person read is published on the commit that they read it on, or not at all."""
    base, candidate = progress.analysis.base, progress.analysis.candidate
    if progress.task.candidate and base != admission.base:
        moved = f"it was made on {str(base)[:12]}, and {admission.base_branch} is at {admission.base[:12]}"
        again = f"`touchstone run {progress.task.loop} --dry-run` makes a new candidate"
        fix = f"{again}, and `touchstone resume ID approve` carries a paused run over"
        raise Blocked("base-moved", f"{moved}; {fix}")
    if progress.imported and candidate and base == admission.base and not mirror.applies(base, candidate.patch):
        raise Blocked("patch-invalid", "the imported patch does not apply to its own base; export it again")


def rechecked(progress: Progress, loop: Loop, admission: Admission, mirror: Mirror) -> Analysis:
    """Against today's scope, findings and pull requests, with a fingerprint taken from the patch itself."""
    analysis, saved = progress.analysis, progress.analysis.candidate
    if not (saved and (progress.task.candidate or progress.imported)):
        return analysis
    changes = Changes.of_patch(mirror, saved.base, saved.patch)
    candidate = candidate_of(changes, saved.finding, None)
    # What a shadow run would have proposed is no reason not to propose it.
    proposed = tuple(each for each in admission.earlier if each.state != "shadowed")
    ending = reason_to_drop(candidate, changes, loop, admission.model_copy(update={"earlier": proposed}), mirror)
    rejected = analysis.review is not None and analysis.review.verdict == "reject"
    review = _IMPORTED if progress.imported and not rejected else analysis.review
    return analysis.model_copy(update={"candidate": candidate, "ending": ending, "review": review})
