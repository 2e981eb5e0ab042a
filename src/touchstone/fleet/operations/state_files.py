"""Reads a file of a member's state. This starts no process in the container, and works when it is stopped."""

import io
import tarfile
from collections.abc import Iterable

from docker import APIClient
from docker.errors import NotFound

from touchstone.core import container
from touchstone.core.errors import TouchstoneError
from touchstone.fleet.names import container_name
from touchstone.fleet.operations.containers import explaining_docker

_MEBIBYTE = 1 << 20
_LARGEST = 8 * _MEBIBYTE


def read_state_file(docker: APIClient, slug: str, name: str) -> bytes | None:
    """None when there is no such file."""
    with explaining_docker():
        try:
            chunks, _ = docker.get_archive(container_name(slug), f"{container.STATE}/{name}", chunk_size=_MEBIBYTE)
        except NotFound:
            return None
        packed = _bounded(chunks, name)
    try:
        with tarfile.open(fileobj=packed, mode="r:") as archive:
            entry = archive.next()
            if entry and entry.isfile() and entry.size <= _LARGEST and (content := archive.extractfile(entry)):
                return content.read()
    except tarfile.TarError as error:
        raise damaged(name, str(error)) from error
    raise damaged(name, "not an ordinary file")


def damaged(name: str, how: str) -> TouchstoneError:
    return TouchstoneError("report-damaged", f"{container.STATE}/{name} is damaged ({how}); the next wake rewrites it")


def _bounded(chunks: Iterable[bytes], name: str) -> io.BytesIO:
    packed = io.BytesIO()
    for chunk in chunks:
        packed.write(chunk)
        if packed.tell() > _LARGEST:
            raise damaged(name, f"larger than {_LARGEST // _MEBIBYTE} MiB")
    packed.seek(0)
    return packed
