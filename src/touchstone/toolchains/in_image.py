"""Installs one toolchain while an image is built: `python -m touchstone.toolchains.in_image node@24`."""

import argparse
import logging

from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.toolchains.cache import IN_IMAGE, Cache
from touchstone.toolchains.catalog import NOT_IN_IMAGE, TOOLS
from touchstone.toolchains.need import Need
from touchstone.toolchains.provider import Provider


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("need", type=Need.from_text)
    parser.add_argument("--optional", action="store_true", help="succeed even if it cannot be downloaded")
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    host = TOOLS[args.need.tool].runs_on
    try:
        print(Provider(Cache(IN_IMAGE)).provide([*([Need(host)] if host else []), args.need]).versions)
    except TouchstoneError as error:
        print(f"{NOT_IN_IMAGE}{error}")
        # One repository's mistaken version must not keep a whole fleet from starting. Its own runs report it.
        return 0 if args.optional or isinstance(error, Blocked) else 1
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
