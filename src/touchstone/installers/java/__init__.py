"""Installs for Maven and Gradle.

Both run a build's code merely to read it: Gradle its scripts, and Maven any extension that a POM or one of its parents
names. So neither gets the network. Each runs offline and says what it lacks, `download.py` fetches that as data into a
repository on disk, and this repeats until nothing is missing.
"""

from typing import TYPE_CHECKING

from touchstone.core.lazy import LazyModule

if TYPE_CHECKING:
    from touchstone.installers.java import install
    from touchstone.ports.installer import Installer, InstallRequest, SourceFiles
else:
    # `download.py` starts once for each round, and needs none of this.
    install = LazyModule("touchstone.installers.java.install")


def folder_of(manager: str, target: str, files: "SourceFiles") -> str:
    return install.TOOLS[manager].folder_of(target, files)


def installer(request: "InstallRequest") -> "Installer":
    return install.JavaInstaller(request, install.TOOLS[request.manager](request))
