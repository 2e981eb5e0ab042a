"""Where the operator's Maven gets artifacts. Only addresses are read: `servers` and `proxies` hold credentials."""

import os
import pwd
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from touchstone.installers.compiled import is_loopback, parse_xml, read_setting, without_login


class Sources(NamedTuple):
    local: str
    """The operator's local repository, which is tried first."""
    mirrors: list[list[str]]
    """Each one's `mirrorOf` and address."""
    repositories: dict[str, str]
    """Those of active profiles, by id."""
    central: str = ""
    """Maven's default repository."""

    def addresses(self, declared: Mapping[str, str]) -> list[str]:
        """Where to look, in order, given the repositories that a build declares."""
        found = [Path(self.local).as_uri()]
        central = {"central": self.central} if self.central else {}
        # The first three set the order. The last two say whose address wins when an id is used twice.
        for name, address in {**self.repositories, **declared, **central, **declared, **self.repositories}.items():
            if name not in self.repositories and not _is_remote(address):
                continue
            exact = (mirror for pattern, mirror in self.mirrors if pattern == name)
            matching = (mirror for pattern, mirror in self.mirrors if _is_mirrored(pattern, name, address))
            chosen = next(exact, None) or next(matching, None)
            # Like Maven, take nothing over plain HTTP from another machine unless the operator asks for it.
            if chosen or name in self.repositories or address.startswith("https:") or is_loopback(address):
                found.append(without_login(chosen or address).rstrip("/"))
        return list(dict.fromkeys(found))


def _is_remote(address: str) -> bool:
    return bool(re.fullmatch(r"https?://[^\s?#${}]+", address))


def _is_mirrored(pattern: str, name: str, address: str) -> bool:
    parts = {part.strip() for part in pattern.split(",")}
    is_external = _is_remote(address) and not is_loopback(address)
    wildcards = {"external:*", *(["external:http:*"] if address.startswith("http:") else [])} if is_external else set()
    return f"!{name}" not in parts and bool(parts & {"*", name, *wildcards})


def operators_sources() -> Sources:
    home, maven = _home(), shutil.which("mvn")
    settings = parse_xml(read_setting(home / ".m2/settings.xml"))
    if maven:
        settings.extend(parse_xml(read_setting(Path(maven).resolve().parent.parent / "conf/settings.xml")))
    options = " ".join(os.environ.get(name, "") for name in ("MAVEN_ARGS", "MAVEN_OPTS"))
    local = next(iter(re.findall(r"-Dmaven\.repo\.local=(\S+)", options)), "")

    def text(element: Element, path: str) -> str:
        value = (element.findtext(path) or "").strip().replace("${user.home}", str(home))
        # A variable in an address may be a token, so only the one that names a folder is filled in.
        return value.replace("${env.HOME}", str(home))

    active = {(each.text or "").strip() for each in settings.findall("activeProfiles/activeProfile")}
    profiles = [
        profile
        for profile in settings.findall("profiles/profile")
        if text(profile, "id") in active or text(profile, "activation/activeByDefault") == "true"
    ]
    paths = ("repositories/repository", "pluginRepositories/pluginRepository")
    repositories = [each for profile in profiles for path in paths for each in profile.findall(path)]
    mirrors = [each for each in settings.findall("mirrors/mirror") if text(each, "blocked") != "true"]
    return Sources(
        str(home / (local or text(settings, "localRepository") or ".m2/repository")),
        [[text(each, "mirrorOf"), without_login(text(each, "url"))] for each in mirrors],
        {text(each, "id"): without_login(text(each, "url")) for each in repositories},
    )


def _home() -> Path:
    """Java takes the home folder from the user's account, whatever HOME says."""
    if not os.access(Path.home() / ".m2", os.F_OK):
        with suppress(KeyError):
            return Path(pwd.getpwuid(os.getuid()).pw_dir)
    return Path.home()
