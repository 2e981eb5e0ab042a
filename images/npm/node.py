"""Installs conda-forge's Node and npm into a folder, for the image's agent CLIs."""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

import rattler


async def install(folder: Path, scratch: Path) -> None:
    channel = rattler.Channel(os.environ.get("TOUCHSTONE_CONDA_FORGE_URL") or "conda-forge")
    gateway, machine = rattler.Gateway(scratch / "index"), rattler.VirtualPackage.detect()
    records = await rattler.solve([channel], ["nodejs ==22.22.3"], gateway, virtual_packages=machine)
    await rattler.install(records, folder, scratch / "packages", execute_link_scripts=False, show_progress=False)


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(install(Path(sys.argv[1]), Path(scratch)))
