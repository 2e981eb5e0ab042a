"""Today's code reads what a release's Actions jobs saved, and what its runner and worker said over SSH."""

import json
import zipfile

import pytest

from tests.support.forges.github.artifacts import Artifact, artifact_store
from tests.support.git import git
from touchstone.deploy.actions.bundle import Bundle
from touchstone.executors.ssh.messages import Event


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def leaves(value, path=()):
    """Each plain value, by its place."""
    if not isinstance(value, dict | list):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {place: leaf for key, part in parts for place, leaf in leaves(part, (*path, key)).items()}


def prepare(member, tmp_path, run, archive, key):
    """Start the workflow's run after `run`, whose state is `archive`. Gives the findings that it then has."""
    repository, folder = member.repository.state, tmp_path / f"run-{run + 1}"
    origin = {"id": run, "head_branch": "main", "head_sha": git(member.checkout, "rev-parse", "HEAD")}
    origin |= dict.fromkeys(("repository_id", "head_repository_id"), repository.id)
    member.env |= key | {"GITHUB_REPOSITORY": repository.slug, "GITHUB_RUN_ID": str(run + 1)}
    member.env["TOUCHSTONE_HOSTED_FOLDER"] = str(folder)
    with artifact_store(repository) as store:
        repository.artifacts.append(Artifact(len(repository.artifacts) + 1, "touchstone-state", archive, origin, store))
        member("hosted", "prepare", expect=0)
    findings = member("status", "--json", env={"TOUCHSTONE_STATE": str(folder / "state")}).json()["findings"]
    return [(finding["title"], finding["state"]) for finding in findings]


def test_a_snapshot_is_the_next_runs_state_and_then_follows_a_rename(release, make_member, github_host, tmp_path):
    facts, member = release.facts["actions"], make_member(host=github_host, loop={"code": {"schedule": None}})
    first_slug, member.repository.state.slug = member.repository.slug, facts["repository"]
    member.configure(forge={"slug": facts["repository"]})
    snapshot = (release.folder / "actions/touchstone-state.zip").read_bytes()

    assert prepare(member, tmp_path, facts["run"], snapshot, release.key) == [("Make add() add", "shadowed")]

    earlier, last = tmp_path / f"run-{facts['run'] + 1}", tmp_path / "snapshot-job"
    last.mkdir()
    (earlier / "out").rename(last / "in")
    member("hosted", "snapshot", env={"TOUCHSTONE_HOSTED_FOLDER": str(last), "GH_TOKEN": ""}, expect=0)
    with zipfile.ZipFile(tmp_path / "artifact.zip", "w") as archive:
        for file in (last / "out").iterdir():
            archive.write(file, file.name)
    member.repository.state.slug = first_slug
    member.configure(forge={"slug": first_slug})
    snapshot = (tmp_path / "artifact.zip").read_bytes()

    assert prepare(member, tmp_path, facts["run"] + 1, snapshot, release.key) == [("Make add() add", "shadowed")]


@pytest.mark.parametrize(("job", "step"), [("prepare", "admission"), ("analysis", "candidate"), ("verify", None)])
def test_a_jobs_bundle_opens_and_its_state_is_restored(release, make_member, monkeypatch, tmp_path, job, step):
    # The command takes a bundle only from its own workflow run, in which every job has the same version.
    facts = release.facts["actions"]
    binding = f"{job} {facts['repository']} {facts['run']}.1 {facts['commit']} {facts['configuration']}"
    monkeypatch.setenv("TOUCHSTONE_STATE_KEY", release.key["TOUCHSTONE_STATE_KEY"])
    with zipfile.ZipFile(release.folder / f"actions/touchstone-job-{job}.zip") as artifact:
        bundle = Bundle.opened(artifact.read(f"{job}.sealed"), binding, job)

    attempt = bundle.manifest.attempt
    assert (attempt and attempt.admission.base) == (step and facts["commit"])
    assert bool(attempt and attempt.progress.analysis.candidate) == (step == "candidate")
    (tmp_path / "state.zip").write_bytes(bundle.state)
    member = make_member(forge={"slug": facts["repository"]})
    member("restore", tmp_path / "state.zip", expect=0)
    assert member.query("SELECT loop, reason FROM runs") == [("code", None if step else "shadow")]


def ask_worker(touchstone, request):
    with touchstone.start("worker") as worker:
        worker.stdin.write(json.dumps(request) + "\n")
        worker.stdin.flush()
        *_, last = worker.stdout
    return json.loads(last)["answer"]


def test_the_worker_answers_a_released_runner_as_the_released_worker_did(release, touchstone, tmp_path):
    far, folder = tmp_path / "far-state", release.folder / "ssh"
    requests = lines_of(folder / "requests.jsonl")
    answers = [reply["answer"] for reply in lines_of(folder / "replies.jsonl") if reply["answer"]]
    assert {request["method"] for request in requests} >= {"check_engine", "step", "verify"}

    for request, released in zip(requests, answers, strict=True):
        if request["admission"]:
            git(far / "mirror.git", "fetch", "--quiet", folder / "origin.bundle", "main:refs/touchstone/sent/base")
        answer = ask_worker(touchstone, request | {"state_dir": str(far), "workdir": str(tmp_path / "unused")})
        assert answer["failure"] is None
        # A proof's reason is a sentence for people.
        wanted = {place: value for place, value in leaves(released).items() if place[-2:] != ("proof", "reason")}
        assert {place: leaves(answer).get(place) for place in wanted} == wanted


def test_the_runner_reads_all_of_a_released_workers_replies(release):
    for reply in lines_of(release.folder / "ssh/replies.jsonl"):
        read = Event.model_validate_json(json.dumps(reply)).model_dump(mode="json")
        assert leaves(read).items() >= leaves(reply).items()
