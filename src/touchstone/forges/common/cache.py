"""Saves API responses with their ETags, so that a later process asks only whether they have changed."""

import contextlib
import hashlib
import json
import os
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from touchstone.system import http

MOST_ENTRIES, MOST_BYTES = 500, 16_000_000


class _Entry(BaseModel):
    etag: str
    link: str
    body: str


class AnswerCache:
    """Every use asks the server, so an entry is never stale. One that cannot be read or written is a miss."""

    def __init__(self, folder: Path, account: str) -> None:
        self._folder, self._account = folder, account

    def get(self, server: http.Server, url: str, query: Mapping[str, str | int]) -> http.Response:
        key = json.dumps([self._account, url, query], sort_keys=True)
        path = self._folder / hashlib.sha256(key.encode()).hexdigest()
        kept = _read(path)
        response = server.send("GET", url, query, etag=kept.etag if kept else None)
        if kept and response.status_code == 304:
            return http.Response(200, text=kept.body, headers={"link": kept.link}, request=response.request)
        with contextlib.suppress(OSError, ValueError):
            if entry := _worth_keeping(response, int(query.get("per_page", 30))):
                self._write(path, entry)
            else:
                path.unlink(missing_ok=True)
        return response

    def _write(self, path: Path, entry: _Entry) -> None:
        # Not its parents: a read-only command must not create a state folder.
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
            file.write(zlib.compress(entry.model_dump_json().encode()))
        Path(file.name).replace(path)
        size = 0
        for count, each in enumerate(sorted(self._folder.iterdir(), key=os.path.getmtime, reverse=True), 1):
            size += each.stat().st_size
            if count > MOST_ENTRIES or size > MOST_BYTES:
                each.unlink()


def _read(path: Path) -> _Entry | None:
    try:
        # The compression's checksum catches damage that would still parse.
        entry = _Entry.model_validate_json(zlib.decompress(path.read_bytes()))
        os.utime(path)
    except (OSError, ValueError, zlib.error):
        return None
    return entry


def _worth_keeping(response: http.Response, page_size: int) -> _Entry | None:
    etag = response.headers.get("etag", "")
    if response.status_code != 200 or not etag or not etag.isascii():
        return None
    data = response.json()
    # A full last page keeps its ETag when another page appears after it.
    if isinstance(data, list) and len(data) >= page_size and http.next_query(response) is None:
        return None
    if isinstance(data, dict):
        data.pop("temp_clone_token", None)
    return _Entry(etag=etag, link=response.headers.get("link", ""), body=json.dumps(data))
