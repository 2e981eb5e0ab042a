"""Finds a repository's configuration, checkout and state, on a host or in a container."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from touchstone.config.files import CommitFiles, FolderFiles, expand_home
from touchstone.config.loader import Config, load, load_file
from touchstone.config.locate import CONFIG_NAME, find_config
from touchstone.config.registries import read_credentials
from touchstone.config.schema import ForgeSettings, Settings
from touchstone.core import container
from touchstone.core.container import in_container
from touchstone.core.errors import ConfigError, Problem, TouchstoneError
from touchstone.core.identity import NOSTR_KEY_VARIABLE, SIGNING_KEY_VARIABLE
from touchstone.forges.connect import connect
from touchstone.ports.forge import Forge
from touchstone.state.folder import Busy, StateFolder, owner_of
from touchstone.state.repository import CONFIGURATION_REF, Repository
from touchstone.system import folders, idle_cache
from touchstone.system.git import Remote, origin_url, work_tree_root
from touchstone.system.mirror import Mirror
from touchstone.system.secrets import read_secret

log = logging.getLogger(__name__)


def connect_forge(repository: Repository) -> Forge:
    settings, checkout = repository.forge_settings, repository.checkout
    if settings.spec.hosted:
        return connect(settings, None, repository.state.path / "forge-cache")
    if in_container():
        return connect(settings, container.LOCAL_ORIGIN)
    assert checkout
    origin = origin_url(checkout)
    relative = origin is not None and ":" not in origin
    return connect(settings, str(checkout / str(origin)) if relative else origin)


def remote_to_read(repository: Repository) -> Remote:
    """The repository on its forge. With no token, as in `validate`, what is public can still be read."""
    settings = repository.forge_settings
    try:
        return replace(connect_forge(repository).remote(), may_push=False)
    except TouchstoneError as error:
        if not settings.spec.hosted:
            return Remote(str(repository.checkout), may_push=False)
        if error.code != "forge-token-missing":
            raise
    return Remote(f"{settings.site_url}/{settings.slug}.git", may_push=False, site=settings.site_url)


def remotes_beside(repository: Repository) -> Callable[[str | None], Remote]:
    """For finding an external harness, which is another repository on the same forge."""

    def remote_of(slug: str | None) -> Remote:
        other = repository.forge_settings.model_copy(update={"slug": slug, "required_workflows": []})
        return (connect(other, None) if slug else connect_forge(repository)).remote()

    return remote_of


def member_state() -> StateFolder:
    return StateFolder(Path(os.environ.get("TOUCHSTONE_STATE", container.STATE)))


def open_repository(explicit: Path | None, *, refresh: bool = False) -> Repository:
    """Load the configuration. With `refresh`, a container first fetches it from the default branch."""
    if in_container() and explicit is None:
        return _member(refresh)
    file = find_config(explicit)
    config = load_file(file)
    settings = config.settings
    folder = (file.parent / expand_home(settings.project.path)).resolve()
    checkout = work_tree_root(folder)
    if checkout is None:
        message = f"project.path: {folder} is not in a git checkout; point it at one"
        raise ConfigError([Problem("checkout-missing", message, path=str(file))])
    if settings.state_dir:
        state = StateFolder((file.parent / expand_home(settings.state_dir)).resolve())
    else:
        state = _default_state(settings, checkout)
    located = file.parent.resolve() / file.name
    inside = located.relative_to(checkout).as_posix() if located.is_relative_to(checkout) else None
    return Repository(config, settings.forge, checkout, state, inside)


def open_for_upkeep(explicit: Path | None) -> Repository:
    """Like `open_repository`, but it fetches only if it has no configuration, so it works during an outage."""
    try:
        return open_repository(explicit)
    except ConfigError:
        return open_repository(explicit, refresh=True)


def _default_state(settings: Settings, checkout: Path) -> StateFolder:
    slug = settings.forge.slug
    parent = folders.user_state()
    folder = parent / _folder_name(slug or str(checkout))
    if slug and not folder.exists():
        folder = next(_in_other_letter_case(slug, parent), folder)
    return StateFolder(folder.resolve(), named_after=(slug or checkout.name, checkout))


def _folder_name(identity: str) -> str:
    return f"{identity.rpartition('/')[2]}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:10]}"


def _in_other_letter_case(slug: str, parent: Path) -> Iterator[Path]:
    """A forge ignores letter case, so such a folder is this repository's."""
    start = f"{slug.rpartition('/')[2].lower()}-"
    for folder in sorted(each for each in parent.glob("*") if each.name.lower().startswith(start)):
        if (owner := owner_of(folder)) and owner.repository.lower() == slug.lower():
            yield folder


def _member(refresh: bool) -> Repository:
    """A container's repository. Its configuration comes from the default branch, and never from the environment."""
    state = member_state()
    forge = _member_forge()
    if refresh:
        try:
            with state.locked():
                mirror, remote = Mirror.create(state.mirror), connect(forge, container.LOCAL_ORIGIN).remote()
                branch = forge.default_branch or mirror.default_branch(remote)
                mirror.point(CONFIGURATION_REF, mirror.fetch_branch(remote, branch))
        except Busy:
            # The configuration that is used now may be older than the branch that the cache has just seen.
            idle_cache.end()
    # A pod has no checkout, and its user may not look for one.
    checkout = Path(container.CHECKOUT) if os.access(container.CHECKOUT, os.F_OK) else None
    found = Repository(_member_config(state, checkout), forge, checkout, state, CONFIG_NAME)
    # The token was issued for the forge in the Compose file, so the repository cannot send it elsewhere.
    branch_setting = {"default_branch": found.settings.forge.default_branch or forge.default_branch}
    address = {key: getattr(forge, key) for key in container.FORGE_VARIABLES} | branch_setting
    return replace(found, forge_settings=found.settings.forge.model_copy(update=address))


def _member_config(state: StateFolder, checkout: Path | None) -> Config:
    mirror = Mirror(state.mirror)
    commit = mirror.resolve(CONFIGURATION_REF)
    if commit and mirror.read_file(commit, CONFIG_NAME) is not None:
        return load(CommitFiles(mirror, commit))
    if checkout and (checkout / CONFIG_NAME).exists():
        log.info("no %s has come from the default branch yet, so the mounted checkout's is used", CONFIG_NAME)
        return load(FolderFiles(checkout))
    message = f"no {CONFIG_NAME} has come from the default branch; merge the pull request of `touchstone sync --pr`"
    raise ConfigError([Problem("config-missing", message)])


def _member_forge() -> ForgeSettings:
    values = {key: os.environ[name] for key, name in container.FORGE_VARIABLES.items() if os.environ.get(name)}
    try:
        return ForgeSettings.model_validate(values)
    except ValidationError as error:
        names = (container.FORGE_VARIABLES[str(fault["loc"][0])] for fault in error.errors())
        fix = "render the Compose file again with `touchstone sync --compose`"
        raise ConfigError(Problem("invalid-value", f"{name} is not valid; {fix}") for name in names) from None


def remember_keys(repository: Repository) -> None:
    """Read every engine's and registry's key, since a secret is kept out of patches and logs only once it is read."""
    read_credentials(repository.settings)
    read_secret(SIGNING_KEY_VARIABLE)
    read_secret(NOSTR_KEY_VARIABLE)
    for engine in repository.settings.engine.members.values():
        if engine.key_variable:
            read_secret(engine.key_variable)


def remember_credentials(repository: Repository) -> None:
    """Read the engines' keys and the forge's token, so that they are recognised in text."""
    remember_keys(repository)
    try:
        connect_forge(repository)
    except TouchstoneError as error:
        if error.code != "forge-token-missing":
            raise
