"""What the installers of Go, Rust, Java and .NET share."""

import ipaddress
import posixpath
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree
from xml.etree.ElementTree import Element


def join(*parts: str) -> str:
    return posixpath.normpath(posixpath.join(*parts))


def at_or_above(folder: str) -> list[str]:
    """A folder of the repository and those around it, nearest first."""
    path = PurePosixPath(folder)
    return [str(each) for each in (path, *path.parents)]


def read_setting(file: Path) -> bytes:
    """A file that no untrusted code can have written, such as the operator's settings. Empty if there is none."""
    with suppress(OSError):
        return file.read_bytes()
    return b""


def parse_xml(content: bytes | str) -> Element:
    """The root, with no namespaces. It is empty if the content is not XML, which the real tool then reports."""
    try:
        root = ElementTree.fromstring(content)
    except (SyntaxError, ValueError, LookupError):
        return Element("broken")
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def without_login(address: str) -> str:
    """An address with no user name or password, as those are a credential."""
    scheme, separator, rest = address.partition("://")
    authority, slash, path = rest.partition("/")
    return f"{scheme}{separator}{authority.rpartition('@')[2]}{slash}{path}"


def folder_at(address: str) -> Path | None:
    """The folder that a `file:` address names."""
    return Path(unquote(urlsplit(address).path)) if address.startswith("file:") else None


def is_loopback(address: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(address).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False
