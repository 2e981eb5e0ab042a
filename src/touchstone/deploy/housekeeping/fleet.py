"""What a Compose fleet has: in Docker, on each member's forge, and in the operator's folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from touchstone.config.locate import CONFIG_NAME
from touchstone.core.errors import ConfigError, TouchstoneError
from touchstone.deploy import generated, hub_secrets, volumes
from touchstone.deploy.compose.file import HEADER
from touchstone.deploy.housekeeping import files
from touchstone.deploy.housekeeping.branches import Repo
from touchstone.deploy.housekeeping.containers import built_by, in_docker
from touchstone.deploy.housekeeping.forge import on_forge
from touchstone.deploy.housekeeping.host import LAST_STEPS
from touchstone.deploy.housekeeping.steps import Item, Left, Stage, deletion, within
from touchstone.deploy.images.image import CONTEXTS
from touchstone.deploy.images.reading import cache_file_of
from touchstone.deploy.images.record import record_path
from touchstone.fleet import hub_key
from touchstone.fleet.names import SECRETS_FOLDER, secret_file, service_name
from touchstone.fleet.operations.containers import connect_docker
from touchstone.fleet.project.loader import Project
from touchstone.fleet.project.member import Member
from touchstone.fleet.project.seen import read_seen, seen_file
from touchstone.fleet.sync.upstream import forge_of
from touchstone.state.folder import Busy
from touchstone.system import folders
from touchstone.system.mirror import Mirror

NewMirror = Callable[[], Mirror]


def of_fleet(project: Project, compose: Path, new_mirror: NewMirror | None, stack: ExitStack) -> Iterator[Item]:
    """Without `new_mirror`, the forges and the members' files are left as they are."""
    name, notes = volumes.compose_project(project, compose)
    if errors := [note for note in notes if note.severity == "error"]:
        raise ConfigError(errors)
    text = generated.read_text(compose) or ""
    is_rendered = text.startswith(HEADER)
    try:
        docker = stack.enter_context(closing(connect_docker())).api
    except TouchstoneError:
        if is_rendered:
            raise
        yield Left("anything in Docker, which cannot be reached", "if the fleet ran there, start it and run this again")
    else:
        own_volumes = {member.volume for member in project.members if member.volume}
        yield from in_docker(docker, name, own_volumes, built_by(text) if is_rendered else ())
    former = sorted(read_seen(project.path) - {member.slug.lower() for member in project.members})
    if new_mirror:
        for member in project.members:
            yield from within(member.slug, _member(member, new_mirror()))
        for slug in former:
            yield Left(f"{slug}, which was a member", "run `touchstone remove` in a checkout of it")
    needs = filter(Path.exists, map(cache_file_of, project.members))
    yield from (deletion(Stage.DATA, file, up_to=folders.user_cache()) for file in needs)
    yield from _secrets(compose.parent, [*(member.slug for member in project.members), *former])
    yield from _rendered(project, compose, is_rendered=is_rendered)
    yield Left(f"{project.path}, which you wrote", "delete it, with any compose.override.yaml and the fleet's briefs")
    yield from LAST_STEPS if new_mirror else ()


def _member(member: Member, mirror: Mirror) -> Iterator[Item]:
    try:
        committed = yield from on_forge(Repo(forge_of(member), mirror, member.settings), CONFIG_NAME, None)
    except TouchstoneError as error:
        kind = Busy if isinstance(error, Busy) else TouchstoneError
        raise kind(error.code, f"{member.slug}: {error}") from None
    if member.checkout:
        yield from files.in_checkout(member.checkout, CONFIG_NAME, member.settings.generated, committed)


def _secrets(folder: Path, slugs: list[str]) -> Iterator[Item]:
    if (folder / hub_key.KUBERNETES_FILE).exists():
        fix = "run `kubectl delete -f` on the rendered file, delete the members' and the hub's Secrets, then that file"
        yield Left("the fleet in Kubernetes", fix)
    names = [name(service_name(slug)) for slug in slugs for name in (secret_file, hub_secrets.token_file)]
    ours = [
        path for name in (*names, hub_key.OWN_FILE, hub_key.KUBERNETES_FILE) if os.path.lexists(path := folder / name)
    ]
    for place in (folder / hub_key.FOLDER, folder / SECRETS_FOLDER):
        rules = place / ".gitignore"
        # Without the rules, git would offer to commit the user's other secrets.
        if any(path not in ours and path != rules for path in place.rglob("*") if not path.is_dir()):
            yield Left(f"{place}, which holds other files too", "delete it if you need none of them")
        elif generated.read_text(rules) == generated.IGNORE_EVERYTHING:
            ours.append(rules)
    yield from (deletion(Stage.SETTINGS, path, up_to=folder / SECRETS_FOLDER) for path in ours)


def _rendered(project: Project, compose: Path, *, is_rendered: bool) -> Iterator[Item]:
    contexts = compose.parent / CONTEXTS
    paths = [record_path(project.path), seen_file(project.path), *compose.parent.glob(f".{CONTEXTS}.pruned")]
    paths += [contexts] if generated.read_text(contexts / ".gitignore") == generated.IGNORE_EVERYTHING else []
    # The Compose file goes last, as it may be the only record of the project's name.
    for path in filter(Path.exists, [*paths, *([compose] if is_rendered else [])]):
        yield deletion(Stage.SETTINGS, path)
