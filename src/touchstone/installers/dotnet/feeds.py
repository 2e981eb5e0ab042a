"""Writes NuGet's settings, with only the sections that say where packages come from."""

import posixpath
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

from touchstone.installers.compiled import at_or_above, folder_at, parse_xml, read_setting, without_login
from touchstone.ports.installer import InstallRequest

_SECTIONS = ("packageSources", "disabledPackageSources", "packageSourceMapping")


def only(folder: Path) -> str:
    """Settings whose one source is a folder of packages."""
    source = f'<clear /><add key="fetched" value={quoteattr(str(folder))} />'
    return f"<configuration><packageSources>{source}</packageSources></configuration>"


def lay_out(top: Path, request: InstallRequest, repo: Path) -> tuple[Path, list[Path]]:
    """Puts the operator's settings and then the repository's in nested folders, so that NuGet merges them as usual.

    Gives the innermost folder, and the feeds that are folders of the operator's.
    """
    home = Path.home() / ".nuget/NuGet"
    readable = _write(top, read_setting(home / "NuGet.Config"), home, None)
    found = {
        posixpath.dirname(p) or ".": p for p in request.files.paths if posixpath.basename(p).lower() == "nuget.config"
    }
    around = {folder for target in request.users.values() for folder in at_or_above(target.path)}
    for folder in sorted(around & found.keys(), key=lambda each: (len(at_or_above(each)), each)):
        top /= "in"
        _write(top, request.files.text(found[folder]), repo / folder, repo)
    return top, readable


def _write(folder: Path, content: bytes | str, base: Path, within: Path | None) -> list[Path]:
    """Gives the feeds that are folders. Those outside `within` are left out: they are on its author's machine."""
    settings, local = ElementTree.Element("configuration"), []
    settings.extend(section for section in parse_xml(content) if section.tag in _SECTIONS)
    for section in settings.findall("packageSources"):
        if not within:
            # The operator's list replaces the one that NuGet writes in a new home folder.
            section.insert(0, ElementTree.Element("clear"))
        for source in section.findall("add"):
            address = source.get("value", "").strip()
            if address.lower().startswith(("http://", "https://")):
                source.set("value", without_login(address))
                continue
            place = Path(posixpath.normpath(folder_at(address) or base / address.replace("\\", "/")))
            if place.is_dir() and (not within or place.resolve().is_relative_to(within.resolve())):
                source.set("value", str(place))
                local.append(place)
            else:
                section.remove(source)
    folder.mkdir()
    (folder / "NuGet.Config").write_bytes(ElementTree.tostring(settings))
    return local
