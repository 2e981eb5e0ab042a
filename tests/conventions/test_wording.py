"""Subjects, titles, templates, branch names and signatures, one at a time."""

import random
import re
from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from tests.support.forges.signing import as_secret, make_key
from tests.support.git import commit_files, git, make_checkout
from touchstone.config.schema import GitSettings, Settings
from touchstone.core.conventions.branches import fix_branch, is_our_branch
from touchstone.core.conventions.subjects import Topic, conform, style_of
from touchstone.core.errors import TouchstoneError
from touchstone.deploy.actions.workflow import JOBS, secrets_of
from touchstone.deploy.secret_files import needed_variables
from touchstone.pipeline.conventions.template import find_template, with_answers, with_template
from touchstone.pipeline.conventions.wording import Wording
from touchstone.ports.forge import DescriptionRules
from touchstone.system.mirror import BOT, Mirror
from touchstone.system.signing import read_key

TOPIC = Topic("fix", ["src/parser/dates.py"], [], "code")
TYPED = ["feat(cli): add a flag", "fix: close the file", "docs: say how", "Merge branch 'x'", "Oops"]
SCOPED = ["feat(cli): Add a flag", "fix(parser): Close it", "fix(cli): Quote it"]
AREAS = ["net: close it", "docs: say how", "ci: cache it", "parser: be strict"]


@pytest.mark.parametrize(
    ("history", "template", "said", "expected"),
    [
        ([], None, "fix: Keep it.", "fix: Keep it."),
        (TYPED, None, "Read leap days.", "fix: read leap days"),
        (TYPED, None, "docs(invented)!: Read leap days", "docs: read leap days"),
        (TYPED, None, "perf(cli): HTTP is faster", "fix(cli): HTTP is faster"),
        (TYPED, None, "TTLCache.pop: raise KeyError", "fix: TTLCache.pop: raise KeyError"),
        (TYPED, None, "cli: quote it", "fix(cli): quote it"),
        (TYPED, None, "PROJ-12 sums are wrong", "fix: PROJ\u2060-12 sums are wrong"),
        (AREAS, None, "net: close it", "net: close it"),
        (["build: bump it", "perf: speed it up", "lint: add it", "Fix it"], None, "fix leap days", "Fix leap days"),
        (SCOPED, None, "read leap days", "fix(parser): Read leap days"),
        (SCOPED, None, "parseDate() fails", "fix(parser): parseDate() fails"),
        (AREAS, None, "fix: Read leap days", "parser: read leap days"),
        (["[net] Close it", "[ui] Show it", "[net] Open it"], None, "read leap days", "[parser] Read leap days"),
        (["Close it.", "Show it.", "Open it."], None, "fix: read leap days", "Read leap days."),
        (["AB-1: Close it", "AB-2: Show it", "AB-3: Open it"], None, "Read leap days", "Read leap days"),
        (TYPED, "[OPS-7] {Subject} ({loop})", "fix: read {loop} days", "[OPS-7] Read {loop} days (code)"),
        ([], "{type}({scope}): {subject}", "Read leap days", "fix(parser): read leap days"),
    ],
)
def test_a_subject_takes_the_form_of_the_history_or_of_the_template(history, template, said, expected):
    assert conform(said, style_of(history), template, TOPIC, 72) == expected


def test_an_earlier_kind_of_change_is_not_taken_for_the_files_area():
    topic = TOPIC._replace(earlier=["perf: speed it up", "perf: cache it", "net: close it"])

    assert (
        conform("Read leap days", style_of([*AREAS, "perf: cache it", "ui: show it"]), None, topic, 72)
        == "net: read leap days"
    )


def test_whatever_the_model_answers_the_subject_is_conventional():
    pieces = ["feat", "fix", "(", ")", "!", ": ", "\n", "[x] ", "@all", "#1", "Word ", "é", ".", "x" * 80, "{scope}"]
    chance, style = random.Random(20), style_of(SCOPED)
    for _ in range(2_000):
        subject = conform("".join(chance.choices(pieces, k=chance.randint(1, 8))) + "a", style, None, TOPIC, 72)
        assert re.fullmatch(r"(feat|fix)\((cli|parser)\): \S.*", subject) and len(subject) <= 72, subject
        assert "@all" not in subject and "#1" not in subject


def test_the_scope_is_the_one_that_people_gave_the_same_files(tmp_path):
    checkout = make_checkout(tmp_path / "app", {"a.py": ""})
    for name, subject in (("a", "fix(core): one"), ("b", "feat(web): two"), ("c", "fix(web): three")):
        commit_files(checkout, {f"{name}.py": subject}, subject)
    for number in range(4):
        commit_files(checkout, {"a.py": str(number)}, "Ours\n\nTouchstone-Finding: 0123456789ab")
    wording = Wording(GitSettings(), Mirror(checkout / ".git"), "HEAD", ["a.py"])

    assert wording.subject("Mend it") == "fix(core): mend it"
    assert wording.title("It was broken", "feat(web): mend it") == "feat(web): it was broken"


@pytest.mark.parametrize(
    "setting",
    [{"branch_prefix": each} for each in ("", "/a", "a..b/", "a b/", "a.lock/", "-a", "a//", "refs/heads/a")]
    + [{"subject_template": each} for each in ("fix: it", "{ticket} {subject}", "{subject}\nSigned-off-by: me")],
)
def test_a_bad_prefix_or_template_is_refused(setting):
    with pytest.raises(ValidationError, match=r"write|use only"):
        GitSettings(**setting)


def test_only_our_own_names_are_ours_under_a_shared_prefix():
    assert all(is_our_branch(fix_branch(prefix, "0123456789ab") + "-2") for prefix in ("touchstone/", "fix/", "bot-"))
    assert not any(map(is_our_branch, ("fix/login", "fix/fix-0123456789ab", "fix/touchstone-settings")))


def test_a_template_is_kept_unticked_and_within_the_limit(tmp_path):
    text = "---\nname: PR\nlabels:\n- x\n---\n## Checklist\n- [x] I signed the CLA\nFixes #12\n\n"
    saved = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()
    checkout = make_checkout(
        tmp_path / "app", {".github/PULL_REQUEST_TEMPLATE.md": saved, "pull_request_template.md": "No"}
    )
    rules = DescriptionRules(("docs/none.md", ".github/pull_request_template.md", "pull_request_template.md"), 65_500)

    template = find_template(Mirror(checkout / ".git"), "HEAD", rules)

    assert template == "## Checklist\n- [ ] I signed the CLA\nFixes #\u206012"
    ticked = with_template("Old proof", template, rules.longest).replace("[ ]", "[x]")
    revised = with_answers(with_template("New proof", template, rules.longest), ticked, rules.longest)
    assert revised == ticked.replace("Old", "New")
    long = with_template("proof\n" * 9_000, "row\n" * 9_000, rules.longest)
    assert long.count("proof") == 9_000 and "row" in long and len(long) <= 58_000


@pytest.mark.parametrize(("kind", "hashing"), [("ed25519", "sha256"), ("rsa", "sha1")])
def test_git_accepts_the_signature_and_the_commit_is_repeatable(tmp_path, monkeypatch, kind, hashing):
    key = make_key(tmp_path / "key", kind)
    monkeypatch.setenv("TOUCHSTONE_SIGNING_KEY", key.read_text().replace("\n", "\r\n"))
    (tmp_path / "signers").write_text(f"{BOT.email} {key.with_suffix('.pub').read_text()}")
    git(tmp_path, "init", "--quiet", "--bare", f"--object-format={hashing}", "mirror")
    mirror, when = Mirror(tmp_path / "mirror"), datetime(2027, 1, 1, tzinfo=UTC)

    (commit,) = {
        mirror.commit(mirror.tree_with_files(None, {}), None, "A\n\nB\n", when, sign=read_key().sign) for _ in "12"
    }

    signers = f"gpg.ssh.allowedSignersFile={tmp_path / 'signers'}"
    assert git(mirror.folder, "-c", signers, "log", "--format=%G? %GK", commit) == f"G {read_key().fingerprint}"


def test_a_key_that_cannot_sign_is_refused_without_being_shown(tmp_path, monkeypatch):
    keys = (
        make_key(tmp_path / "locked", passphrase="made-up"),
        make_key(tmp_path / "ecdsa", "ecdsa"),
        tmp_path / "ecdsa.pub",
    )
    for value in (*(as_secret(key)["TOUCHSTONE_SIGNING_KEY"] for key in keys), "~/.ssh/é"):
        monkeypatch.setenv("TOUCHSTONE_SIGNING_KEY", value)
        with pytest.raises(TouchstoneError, match=r"TOUCHSTONE_SIGNING_KEY is .*ssh-keygen") as refusal:
            read_key()
        assert value not in str(refusal.value)


def test_the_key_is_asked_for_like_other_secrets_and_only_the_publishing_job_has_it():
    settings = Settings(version=2, git=GitSettings(sign="ssh"))
    assert "TOUCHSTONE_SIGNING_KEY" in needed_variables(settings)
    assert [job for job in JOBS if "TOUCHSTONE_SIGNING_KEY" in secrets_of(job, settings)] == ["publish"]
