"""Finds what would refuse our push, before a model is paid. `doctor` makes the same checks."""

import re
from collections.abc import Iterator

from touchstone.config.loop import authors
from touchstone.config.schema import GitSettings
from touchstone.core.conventions.branches import fix_branch
from touchstone.core.errors import TouchstoneError
from touchstone.core.run_state import Admission
from touchstone.pipeline.conventions.commits import Committer, Draft
from touchstone.pipeline.conventions.wording import Wording
from touchstone.ports.forge import PushRules, ReadOnlyForge, TextRule
from touchstone.state.ledger import Ledger
from touchstone.system import clock
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror, RefUpdate
from touchstone.system.secrets import safe_to_show

_ANY_FINDING = "0123456789ab"
_FORGE_SIGNS = "forge-signs"
SIGN = 'set git.sign to "ssh" or "forge"'
_KEYS = {
    "branch": "git.branch_prefix",
    "message": "git.subject_template",
    "author_email": "git.author_email",
    "committer_email": "git.author_email",
}


def check_branch_prefix(mirror: Mirror, remote: Remote, prefix: str) -> None:
    """Raises if a branch is in the prefix's way: git cannot hold both a branch `a` and a branch `a/b`."""
    for name in (prefix[:index] for index, character in enumerate(prefix) if character == "/"):
        if mirror.remote_commit(remote, f"refs/heads/{name}"):
            cause = f'{remote.url} has a branch named "{name}", so git can make no branch named "{prefix}..."'
            raise TouchstoneError(
                "branch-in-the-way", f"{cause}; rename or delete that branch, or set git.branch_prefix"
            )


def check_publishable(committer: Committer, admission: Admission, loop: str, ledger: Ledger) -> None:
    """Raises if the forge would refuse our push.

    If the forge is read-only, another job publishes as another account, so only the rules for every account are
    checked.
    """
    may_push = not isinstance(committer.forge, ReadOnlyForge)
    revision, settings = admission.revision, committer.settings
    branch = revision.branch if revision else sample_branch(settings)
    draft = sample_commit(committer, admission.base, loop)
    check_rules(committer, committer.forge.push_rules(branch, admission.base_branch), branch, draft, as_us=may_push)
    if not may_push:
        return
    try_push(committer, branch, draft, revision.head if revision else None)
    if settings.sign == "forge" and ledger.fact(_FORGE_SIGNS) != str(committer.account):
        tree = committer.mirror.tree_with_files(admission.base, {"touchstone-trial.txt": b"A trial of signing.\n"})
        committer.make(draft._replace(tree=tree))
        ledger.set_fact(_FORGE_SIGNS, str(committer.account))


def sample_branch(settings: GitSettings) -> str:
    return fix_branch(settings.branch_prefix, _ANY_FINDING)


def sample_commit(committer: Committer, base: str, loop: str) -> Draft:
    """A commit like ours, which changes nothing."""
    subject = Wording(committer.settings, committer.mirror, base, loop=loop).subject("Try whether a push is accepted")
    message = f"{subject}\n\n  It is on no branch.\n\nTouchstone-Finding: {_ANY_FINDING}\n"
    return Draft(committer.mirror.tree_of(base), (base,), message, clock.now(), authors(committer.settings)[0])


def check_rules(committer: Committer, rules: PushRules, branch: str, draft: Draft, *, as_us: bool = True) -> None:
    if broken := list(_broken_rules(committer, rules, branch, draft, as_us)):
        causes, fixes = zip(*broken, strict=True)
        message = f"the forge would refuse our push: {', and '.join(causes)}; {', and '.join(dict.fromkeys(fixes))}"
        raise TouchstoneError("push-not-allowed", safe_to_show(message))


def try_push(committer: Committer, branch: str, draft: Draft, replacing: str | None = None) -> None:
    """Raises if the forge refuses a trial push. A hook's rules, and some of the forge's own, cannot be read."""
    base, settings = draft.parents[0], committer.settings
    if settings.sign == "forge":
        _ = committer.maker
    commit = base if settings.sign == "forge" else committer.make_here(draft)
    update = RefUpdate(f"refs/heads/{branch}", commit, replacing)
    if said := committer.mirror.refusal_of(committer.forge.remote(), update, base):
        fix = "correct git.branch_prefix, git.sign, git.sign_off or git.subject_template, or change that rule"
        if key := committer.key:
            fix += f". The key {key.fingerprint} must be a verified signing key of {committer.account}"
        if replacing:
            fix = f"a revision replaces our commit, so allow force pushes to the branch, or {fix}"
        raise TouchstoneError(
            "push-not-allowed", f'the forge would refuse a push to "{branch}" ({safe_to_show(said)}); {fix}'
        )


def _broken_rules(
    committer: Committer, rules: PushRules, branch: str, draft: Draft, as_us: bool
) -> Iterator[tuple[str, str]]:
    """The cause and the fix of each rule that the draft breaks."""
    settings = committer.settings
    if rules.closed and as_us:
        yield f'"{branch}" may not be made, as {rules.closed}', "set git.branch_prefix to one that is allowed"
    if rules.signed and settings.sign == "none":
        yield "commits must be signed", SIGN
    if rules.signed_off and not settings.sign_off:
        yield "commits must be signed off", "set git.sign_off = true"
    for rule in rules.texts:
        if rule.about == "branch":
            text = branch
        elif rule.about == "message":
            text = committer.message(draft).rstrip("\n")
        elif as_us:
            text = (committer.author(draft) if rule.about == "author_email" else committer.committer(draft)).email
        else:
            continue
        if _breaks(rule, text):
            must = "must not" if rule.forbidden else "must"
            fix = (
                "git.sign_off = true"
                if "signed-off-by" in rule.pattern.lower().replace("\\", "")
                else _KEYS[rule.about]
            )
            first_line = text.partition("\n")[0]
            yield f'the {rule.about.replace("_", " ")} "{first_line}" {must} match ({rule.pattern})', f"set {fix}"


def _breaks(rule: TextRule, text: str) -> bool:
    try:
        return bool(re.search(rule.pattern, text)) == rule.forbidden
    except re.error:
        return False  # It is in another dialect, and the trial push decides.
