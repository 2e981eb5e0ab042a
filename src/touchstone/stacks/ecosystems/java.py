"""Maven and Gradle builds."""

from collections.abc import Iterator

from touchstone.stacks.folders import parent
from touchstone.stacks.model import Package
from touchstone.stacks.scan import Scan


def packages(scan: Scan) -> Iterator[Package]:
    for folder in scan.select_projects(map(parent, scan.tree.find("pom.xml".__eq__))):
        yield Package("java", folder, "pom.xml", manager="maven")
