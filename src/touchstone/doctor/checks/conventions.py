"""Whether the forge would take a commit like ours. The trial push changes no ref."""

from touchstone.doctor.results import Result, failed, passed, warned
from touchstone.doctor.subject import Subject
from touchstone.pipeline.conventions import preflight
from touchstone.pipeline.conventions.commits import Committer
from touchstone.pipeline.conventions.wording import COMMITS_READ, Wording
from touchstone.ports.forge import Forge

_ID = "forge.conventions"
_RECENT = 20


def check_conventions(subject: Subject, forge: Forge) -> Result:
    settings, mirror, default = subject.settings.git, subject.mirror, subject.default_branch
    base = mirror.fetch(forge.remote(), f"refs/heads/{default}", "refs/heads/history", depth=COMMITS_READ + 1)
    if base is None:
        return warned(_ID, "there is no commit to try a push on", "push the default branch")
    committer, branch = Committer(settings, forge, mirror), preflight.sample_branch(settings)
    draft, rules = (
        preflight.sample_commit(committer, base, next(iter(subject.settings.loop), "code")),
        forge.push_rules(branch, default),
    )
    preflight.check_rules(committer, rules, branch, draft)
    preflight.try_push(committer, branch, draft)
    if rules.signed_to_merge and settings.sign == "none":
        return failed(_ID, f'"{default}" takes only signed commits, and ours are not signed', preflight.SIGN)
    signed_off = mirror.git.text(
        "log", f"-{_RECENT}", "--no-merges", "--format=.%(trailers:key=Signed-off-by,keyonly,separator=)", base
    ).split()
    if not settings.sign_off and len(signed_off) > 2 and signed_off.count(".") * 5 <= len(signed_off):
        return warned(_ID, "recent commits are signed off, and ours are not", "set git.sign_off = true")
    form = settings.subject_template or Wording(settings, mirror, base).style
    signed = {"none": "", "ssh": ", signed with the SSH key", "forge": ", signed by the forge"}[settings.sign]
    return passed(
        _ID,
        f'commits go to {settings.branch_prefix}* as {committer.author(draft)}{signed}, with subjects like "{form}"',
    )
