"""Installs one toolchain while an image is built: `python -m touchstone.toolchains.in_image node@24`.

A change to any module that this one imports makes every fleet install its toolchains again, so it imports few.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from touchstone.core import limits
from touchstone.system import process
from touchstone.toolchains import installer, machine
from touchstone.toolchains.cache import IN_IMAGE, Cache, Toolchain
from touchstone.toolchains.catalog import BUILD_VARIABLES, NOT_IN_IMAGE, TOOLS
from touchstone.toolchains.need import Need


class _NotInstalled(Exception):
    def __init__(self, need: Need, done: process.Completed) -> None:
        self.is_unpublished = done.code == installer.UNPUBLISHED
        cause = "it took too long" if done.timed_out else " ".join(done.output.split())
        fix = f"check the network and its proxy, or name a mirror in one of {', '.join(BUILD_VARIABLES)}"
        fix = "declare a version that is published" if self.is_unpublished else fix
        super().__init__(f"{need} cannot be installed ({cause}); {fix}")


def _provide(need: Need, hosts: Sequence[Toolchain]) -> Toolchain:
    cache = Cache(IN_IMAGE)
    kept = {each.version: each for each in cache.installed(need.tool)}
    present = [*machine.on_machine(need.tool, hosts, cache), *(kept[version] for version in need.ranked(kept))]
    if serving := [each for each in present if each.serves(need)]:
        return serving[0]
    done = process.run(
        [sys.executable, "-P", "-m", installer.__name__],
        # Compose passes a mirror that is not set as an empty value.
        env={name: value for name, value in os.environ.items() if value},
        cwd=Path("/"),
        stdin=installer.Request(need=need, hosts=tuple(hosts), cache=cache.root).model_dump_json().encode(),
        timeout=limits.INSTALL_SECONDS,
    )
    if done.ok:
        return Toolchain.model_validate_json(done.stdout)
    by_version = {each.version: each for each in reversed(present)}
    if not (nearest := need.ranked(by_version)):
        raise _NotInstalled(need, done)
    print(f"{NOT_IN_IMAGE}{_NotInstalled(need, done)}")
    return by_version[nearest[0]]


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("need", type=Need.from_text)
    parser.add_argument("--optional", action="store_true", help="succeed even if it cannot be downloaded")
    args = parser.parse_args()
    host = TOOLS[args.need.tool].runs_on
    try:
        found = _provide(args.need, [_provide(Need(host), [])] if host else [])
    except _NotInstalled as error:
        print(f"{NOT_IN_IMAGE}{error}")
        # One repository's mistaken version must not keep a whole fleet from starting. Its own runs report it.
        return 0 if args.optional or error.is_unpublished else 1
    print(found.tool, found.version)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
