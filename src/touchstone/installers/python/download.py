"""A program of its own: `download.py URL FILE` saves an address, and prints the SHA-256 of what it got."""

import hashlib
import shutil
import sys
import urllib.request
from pathlib import Path


def main(url: str, name: str) -> None:
    request = urllib.request.Request(url, headers={"User-Agent": "touchstone"})
    try:
        with urllib.request.urlopen(request, timeout=120) as answer, Path(name).open("w+b") as file:
            shutil.copyfileobj(answer, file)
            file.seek(0)
            print(hashlib.file_digest(file, "sha256").hexdigest())
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
