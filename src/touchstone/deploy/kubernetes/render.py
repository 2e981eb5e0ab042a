"""`sync --kubernetes`: one file of manifests, and the commands that make the Secrets."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from touchstone.core.catalog import list_hosted_forges
from touchstone.core.errors import ConfigError, Problem
from touchstone.deploy import generated, hub_secrets, secret_files, volumes, yaml_text
from touchstone.deploy.images.member_images import FleetImages, plan_images, reference
from touchstone.deploy.kubernetes.hub import hub_objects, secret_objects
from touchstone.deploy.kubernetes.objects import claim_name, forbidden_servers, member_objects
from touchstone.deploy.rendering import Rendering, compared, loopback_warnings, written
from touchstone.deploy.secret_files import needed_variables
from touchstone.fleet import hub_key
from touchstone.fleet.names import hub_object_name, object_name
from touchstone.fleet.project.loader import Project
from touchstone.fleet.project.member import Member

_HEADER = f"{generated.MARK} Do not edit: change the project file, or patch this with Kustomize.\n"


def sync_kubernetes(project: Project, path: Path, *, check: bool) -> Rendering:
    """Writes the manifests at `path`, or with `check` only compares them. Any refusal comes before a write."""
    if problems := [*_member_refusals(project), *generated.refuse_destination(path, _HEADER, "fleet.yaml")]:
        raise ConfigError(problems)
    if problems := volumes.kubernetes_refusals(project, path, claim_name):
        raise ConfigError(problems)
    images = plan_images(project)
    text = _render(project, images)
    warnings = [*_warnings(project), *images.survey.warnings]
    if check:
        return Rendering({path: compared(path, text)}, warnings)
    images.survey.keep()
    files = " ".join(f"-f {shlex.quote(os.path.relpath(file))}" for file in (_write_secrets(project), path))
    start = ["Then start the fleet. The first file holds the hub's secrets:\n", f"kubectl apply {files}"]
    return Rendering({path: written(path, text)}, warnings, list(_preparation_steps(project)), start)


def _member_refusals(project: Project) -> Iterator[Problem]:
    for member in project.members:
        reasons = [
            f"{url} is a link-local or metadata address, which pods may not reach; use another"
            for url in forbidden_servers(member.settings)
        ]
        if not member.settings.forge.spec.hosted:
            fix = f"move this member to {list_hosted_forges('{title}')}, or use --compose"
            reasons.append(f"a pod cannot reach the local forge; {fix}")
        for reason in reasons:
            yield Problem("forge-unreachable", f'member."{member.slug}": {reason}', path=str(project.path))


def _render(project: Project, images: FleetImages) -> str:
    names, hub_name, of_hub = images.references(project.registry), hub_object_name(project.name), images.of_hub
    objects = hub_objects(
        project, reference(of_hub, project.registry), pull=bool(project.registry) or not images.in_use
    )
    for member in project.members:
        objects += member_objects(member, names[member.slug], hub_name, pull=_is_pulled(project, member))
    return _HEADER + yaml_text.dump(objects, several=True)


def _write_secrets(project: Project) -> Path:
    """Writes the Secrets to a file that git ignores, beside the project file, so the manifests can be committed."""
    folder = project.path.parent
    hub_secrets.ensure_key(folder)
    objects = secret_objects(project, secret_files.read(folder / hub_key.OWN_FILE))
    hub_secrets.write_if_changed(file := folder / hub_key.KUBERNETES_FILE, yaml_text.dump(objects, several=True))
    return file


def _is_pulled(project: Project, member: Member) -> bool:
    """Whether pods may pull the image. Without a registry, they would look for its name in a public one."""
    return bool(project.registry or member.toolchain.prebuilt)


def _warnings(project: Project) -> Iterator[Problem]:
    yield from loopback_warnings(project, "pod")
    if not all(_is_pulled(project, member) for member in project.members):
        message = "image.registry is not set, so pods pull nothing; set it, or load the images onto every node"
        yield Problem("registry-missing", message, "warning")


def _preparation_steps(project: Project) -> Iterator[str]:
    yield "Create each member's Secret once, with that member's values in your environment:\n"
    for member in project.members:
        # On standard input, a value stays out of the process list. An unset one stops the command.
        yield f"kubectl create secret generic {object_name(member.slug)} --from-env-file=/dev/stdin <<EOF"
        yield from (f"{name}=${{{name}:?}}" for name in needed_variables(member.settings))
        yield "EOF"
    yield "\nBuild the images with `touchstone image build`, and put them where the cluster finds them."
