"""Today's command reads a release's project file, settings proposal and report, and gives the same volumes."""

import shutil
import uuid

import yaml

from tests.support.member import SITE


def compose_names(file):
    compose = yaml.safe_load(file.read_text())
    members = {
        name: (service["container_name"], service["env_file"][0], service["volumes"][0])
        for name, service in compose["services"].items()
        if "container_name" in service
    }
    return compose["name"], compose["volumes"].keys() - {"touchstone-hub"}, members


def kubernetes_names(file):
    """Each object's, and the claims and Secrets that its pod uses."""
    names = {}
    for each in yaml.safe_load_all(file.read_text()):
        pod = each["spec"]["jobTemplate"]["spec"]["template"]["spec"] if each["kind"] == "CronJob" else None
        claims = pod and [volume for volume in pod["volumes"] if "persistentVolumeClaim" in volume]
        names[each["kind"], each["metadata"]["name"]] = pod and (claims, pod["containers"][0]["envFrom"][0])
    return names


def test_compose_volumes_keep_their_names(release, touchstone, tmp_path):
    folder = shutil.copytree(release.folder / "fleet", tmp_path / "fleet")
    released = compose_names(folder / "compose.yaml")

    for _ in range(2):
        touchstone("sync", "--compose", cwd=folder, expect=0)
        assert compose_names(folder / "compose.yaml") == released and len(released[2]) == 3


def test_kubernetes_claims_keep_their_names(release, touchstone, tmp_path):
    shutil.copy(release.folder / "fleet/touchstone-project.toml", tmp_path)

    touchstone("sync", "--kubernetes", "fleet.yaml", cwd=tmp_path, expect=0)

    released = kubernetes_names(release.folder / "fleet/fleet.yaml")
    assert kubernetes_names(tmp_path / "fleet.yaml").items() >= released.items() and len(released) == 9


def test_an_open_settings_proposal_is_recognised_and_its_files_load(release, touchstone, tmp_path):
    forge = release.forge(tmp_path / "site", "settings-proposal")
    shutil.copy(release.folder / "settings-proposal/touchstone-project.toml", tmp_path)
    (released,) = forge.pull_requests()
    forge.switch_to(released.branch)
    touchstone("config", "check", cwd=forge.clone, expect=0)

    touchstone("sync", "--pr", cwd=tmp_path)

    assert [(pull.branch, pull.state) for pull in forge.pull_requests()] == [(released.branch, "open")]


def test_a_declined_settings_proposal_is_not_made_again(release, touchstone, tmp_path):
    forge = release.forge(tmp_path / "site", "settings-proposal")
    shutil.copy(release.folder / "settings-proposal/touchstone-project.toml", tmp_path)
    forge.close(1)

    assert "declined" in touchstone("sync", "--pr", cwd=tmp_path).stdout
    assert len(forge.pull_requests()) == 1


def test_the_fleets_views_read_the_report_of_a_member_that_is_not_upgraded(release, touchstone, docker):
    owner = f"t{uuid.uuid4().hex[:8]}"
    (touchstone.home / "touchstone-project.toml").write_text(f'[member."{owner}/app"]\npath = "absent"\n')
    name, env = f"touchstone-{owner}-app", {**docker.env, "PYTHONPATH": str(SITE), "TEST_NOW": release.soon_after}
    start = ("run", "--detach", "--network=none", "--name", name, "--workdir=/state")
    try:
        docker(*start, docker.env["TOUCHSTONE_BASE_IMAGE"], "sleep", "infinity")
        docker("cp", str(release.folder / "state/report.json"), f"{name}:/state")
        usage = touchstone("fleet", "usage", "--json", env=env, expect=0).json()
        inbox = touchstone("fleet", "inbox", env=env).stdout
    finally:
        docker("rm", "--force", name, check=False)

    assert usage["total"].items() >= release.json("usage.json")["total"].items()
    assert all(f"Complete {loop}.py" in inbox for loop in ("draft", "revised", "waiting")), inbox
