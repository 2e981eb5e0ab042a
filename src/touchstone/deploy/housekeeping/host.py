"""What one repository has on a host: its timer, secrets, state, share of the cache and configuration."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from touchstone.app.repository import connect_forge
from touchstone.config import harnesses
from touchstone.context.repository_map.cache import Cache
from touchstone.core.container import LOCK_FILE
from touchstone.core.errors import TouchstoneError
from touchstone.deploy import secret_files
from touchstone.deploy.housekeeping import files
from touchstone.deploy.housekeeping.branches import Repo
from touchstone.deploy.housekeeping.forge import on_forge
from touchstone.deploy.housekeeping.steps import Item, Left, Stage, Step, deletion, remove_empty
from touchstone.deploy.housekeeping.storage import discard, state_entries
from touchstone.deploy.timers.timer import MANAGERS, NATIVE, Timer, open_timer
from touchstone.state.folder import Busy, StateFolder, owner_of
from touchstone.state.repository import Repository
from touchstone.system import folders, secrets
from touchstone.system.mirror import Mirror
from touchstone.toolchains import users

LAST_STEPS = (
    Left("the tokens and keys that you gave Touchstone", "revoke them where they were issued"),
    Left("the program", "once no other repository needs it, run `pipx uninstall touchstone-fleet`"),
)


@contextmanager
def no_run(state: StateFolder) -> Iterator[None]:
    """Holds the state folder's lock if it has one. Unlike `StateFolder.locked`, it writes nothing."""
    if not (state.path / LOCK_FILE).exists():
        yield
        return
    with (state.path / LOCK_FILE).open("rb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Busy("already-running", f"a run is using {state.path}; wait for it to end") from None
        yield


def of_repository(repository: Repository, config: Path, mirror: Mirror | None) -> Iterator[Item]:
    """Without a `mirror`, the forge and the repository's files are left as they are."""
    timers = [open_timer(config, kind) for kind in dict.fromkeys((NATIVE, *MANAGERS))]
    for timer in timers:
        yield from _timer(timer)
    credentials = sorted({timer.wake.secrets for timer in timers if os.path.lexists(timer.wake.secrets)})
    committed = []
    if mirror:
        committed = yield from on_forge(
            _repo(repository, credentials, mirror), repository.config_path, _runner(repository)
        )
    is_last = not _others(repository.state, credentials)
    yield from _cache(repository, config, is_last=is_last)
    yield from _state(repository)
    if ssh := repository.settings.execution.ssh:
        yield Left(f"{ssh.state_dir} on {ssh.host}", "delete it there, and uninstall Touchstone there")
    if any(loop.lock for loop in repository.settings.loop.values()):
        yield Left("completed locks on your Nostr relays, which name no repository", "have the relays delete them")
    yield from _harness(repository, is_last=is_last)
    yield from (deletion(Stage.SETTINGS, file, up_to=secrets.folder().parent) for file in credentials)
    if mirror and repository.checkout:
        yield from files.in_checkout(
            repository.checkout, repository.config_path, repository.settings.generated, committed
        )
        if repository.config_path is None:
            yield Left(f"{config}, which is outside the repository", "delete it")
        yield from LAST_STEPS


def _repo(repository: Repository, credentials: list[Path], mirror: Mirror) -> Repo:
    """The shell's token comes first, as it may be an administrator's. Otherwise the timer's is used."""
    try:
        forge = connect_forge(repository)
    except TouchstoneError as error:
        if error.code != "forge-token-missing" or not credentials:
            raise
        secret_files.load(credentials[0])
        forge = connect_forge(repository)
    return Repo(forge, mirror, repository.settings)


def _runner(repository: Repository) -> str | None:
    file = repository.state.path / "runner-id"
    return file.read_text() if file.exists() else None


def _timer(timer: Timer) -> Iterator[Item]:
    def uninstall() -> None:
        timer.uninstall(dry_run=False)

    if present := timer.uninstall(dry_run=True):
        yield Step(Stage.STOP, f"stop the timer, and delete {' and '.join(map(str, present))}", uninstall)
    for file in filter(os.path.lexists, timer.manager.leftover_files(timer.wake.name)):
        yield deletion(Stage.DATA, file, up_to=file.parent if file.parent.name == "touchstone" else None)


def _others(state: StateFolder, credentials: list[Path]) -> list[Path]:
    """Signs that another repository on this host uses Touchstone."""
    signs = (*folders.user_state().resolve().glob("*"), *users.users_of(_toolchains()), *secrets.folder().glob("*.env"))
    return [path for path in signs if path != state.path and path not in credentials]


def _toolchains() -> Path:
    return folders.user_cache() / "toolchains"


def _cache(repository: Repository, config: Path, *, is_last: bool) -> Iterator[Item]:
    cache, toolchains = folders.user_cache(), _toolchains()
    own = [*_idle_notes(config), *_maps_of(repository.checkout)]
    shared = [toolchains, *cache.glob(".toolchains.pruned"), users.register_of(toolchains)]
    if not is_last:
        own += filter(os.path.lexists, [users.entry_of(toolchains, repository.state.path)])
    elif any(map(os.path.lexists, shared)):
        yield Step(Stage.DATA, f"delete {toolchains}", partial(_delete_toolchains, toolchains))
    yield from (deletion(Stage.DATA, path, up_to=cache) for path in own)
    entries = [each for entry in cache.glob("*") for each in (entry.glob("*") if entry.name == "maps" else [entry])]
    if set(entries) - {*own, *(shared if is_last else ())}:
        yield Left(f"the rest of {cache}, which other work may use", "delete it once nothing uses Touchstone")


def _delete_toolchains(toolchains: Path) -> None:
    with users.unused(toolchains):
        for path in (*toolchains.parent.glob(".toolchains.pruned"), toolchains, users.register_of(toolchains)):
            discard(path)
    remove_empty(toolchains.parent)


def _idle_notes(config: Path) -> Iterator[Path]:
    for note in sorted(folders.user_cache().glob("rest-*.json")):
        with suppress(OSError, ValueError, LookupError, TypeError):
            if config.resolve() in (Path(path).resolve() for path in json.loads(note.read_bytes())["contents"]):
                yield note


def _maps_of(checkout: Path | None) -> list[Path]:
    """The files that `touchstone understand` has cached for this folder."""
    if checkout is None:
        return []
    maps, owner = folders.user_cache() / "maps", hashlib.sha256(os.fsencode(checkout.resolve())).hexdigest()[:32]
    trees = [f"tree-{tree}" for tree in Cache(maps).get(f"trees-{owner}").get("trees", [])]
    return [file for name in (*trees, f"times-{owner}", f"trees-{owner}") for file in sorted(maps.glob(f"{name}-*"))]


def _state(repository: Repository) -> Iterator[Item]:
    state, owner = repository.state, owner_of(repository.state.path)
    if owner and owner.repository.lower() != repository.name.lower():
        yield Left(f"{state.path}, which holds the state of {owner.repository}", "if that is an old name, delete it")
        return
    ours = [*(path for path, _ in state_entries(state)), *state.path.glob(LOCK_FILE)]
    is_default = state.path.parent == folders.user_state().resolve()

    def delete() -> None:
        for path in ours:
            discard(path)
        remove_empty(state.work, state.path, *([state.path.parent] if is_default else []))

    if ours or (is_default and state.path.is_dir() and set(state.path.iterdir()) <= {state.work}):
        what = f"delete the state in {state.path}, with the history of runs and every unpublished change"
        yield Step(Stage.DATA, what, delete)
        if others := sorted({*state.path.glob("*"), *state.work.glob("*")} - {*ours, state.work}):
            names = ", ".join(str(path.relative_to(state.path)) for path in others[:5])
            yield Left(f"{state.path}, which also holds {names}", "delete the folder if you need none of that")


def _harness(repository: Repository, *, is_last: bool) -> Iterator[Item]:
    source, file = repository.settings.harness.source, harnesses.registry_file()
    if not source or harnesses.registered_checkout(source) is None:
        return

    def unregister() -> None:
        harnesses.unregister(source)
        if not file.is_symlink() and file.read_text().strip() in ("", "[harnesses]"):
            file.unlink()
            remove_empty(file.parent)

    if is_last:
        yield Step(Stage.DATA, f"unregister the harness {source}", unregister)
    else:
        yield Left(f"the harness {source}, which others may use", f"run `touchstone harness unregister {source}`")
