"""Detection, with what it cannot decide put to the maintainer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from touchstone.onboarding.questions import Questions, one_of
from touchstone.stacks.detect import detect
from touchstone.stacks.model import Detection, KnownTarget, RivalLockfiles
from touchstone.stacks.tree import CheckoutTree


@dataclass(frozen=True)
class StackFlags:
    profiles: Sequence[str] = ()
    declined: Sequence[str] = ()
    package_managers: Sequence[str] = ()


def settle_stack(
    checkout: Path, flags: StackFlags, existing: Mapping[str, KnownTarget], questions: Questions
) -> Detection:
    tree, profiles, managers = CheckoutTree(checkout), list(flags.profiles), list(flags.package_managers)

    def again() -> Detection:
        return detect(tree, profiles=profiles, package_managers=managers, existing=existing)

    # The lockfile comes first, as it may give the version that a candidate lacks.
    detection = again()
    while detection.rivals and questions.interactive:
        managers.append(_choose_manager(detection.rivals[0], questions))
        detection = again()
    for rival in detection.rivals:
        _choose_manager(rival, questions)
    open_profiles = {each.profile: each.reason for each in detection.candidates if each.profile not in flags.declined}
    confirmed = [name for name, why in open_profiles.items() if not detection.rivals and _confirm(name, why, questions)]
    profiles += confirmed
    return again() if confirmed else detection


def _choose_manager(rival: RivalLockfiles, questions: Questions) -> str:
    files = " and ".join(rival.lockfiles)
    flags = " or ".join(f"--package-manager {name}" for name in rival.managers)
    return questions.insist(
        f"There are {files}. Which package manager is in use? ({', '.join(rival.managers)})",
        one_of(rival.managers),
        f"there are {files}; say which is in use with {flags}",
    )


def _confirm(profile: str, reason: str, questions: Questions) -> bool:
    answer = questions.insist(
        f"This may be a {profile} project, but {reason}. Treat it as one? (y, n)",
        one_of(("y", "n", "yes", "no")),
        f"this may be a {profile} project, but {reason}; add --profile {profile} or --no-profile {profile}",
    )
    return answer.startswith("y")
