"""Generates projects that ask NuGet for the same packages as the repository's, and hold nothing else.

The graph that they come from was written by untrusted code. MSBuild runs what it finds in `$(...)`, so only plain names
and versions are taken from it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from touchstone.config.toml.document import Data, array, table
from touchstone.core.errors import TouchstoneError

ALL = "all.sln"
"""The solution that lists the generated projects."""
_CSHARP = "{FAE04EC0-301F-11D3-BF4B-00C04F79EFBC}"
_PLAIN = re.compile(r"[\w.+*,\[\]() -]{1,200}", re.ASCII)
_PROPERTIES = (
    "<DisableImplicitFrameworkReferences>true</DisableImplicitFrameworkReferences>"
    "<AutomaticallyUseReferenceAssemblyPackages>false</AutomaticallyUseReferenceAssemblyPackages>"
    "<EnableWindowsTargeting>true</EnableWindowsTargeting><UseAppHost>false</UseAppHost>"
    # The real project's settings decide whether a downgrade is an error.
    "<NoWarn>NU1605</NoWarn>"
)


def downloading(packages: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The files that download exactly these versions, by path."""
    return _with_all({"exact/exact.csproj": _exact(packages)})


def restoring(graph: Mapping[str, Data], locked: list[tuple[str, str]]) -> dict[str, str]:
    """The files that restore what the graph needs, by path. There are none if it needs no package."""
    frameworks = [table(each) for spec in graph.values() for each in table(spec.get("frameworks")).values()]
    if not any(each.get("dependencies") or each.get("downloadDependencies") for each in frameworks):
        return {}
    names = {path: f"project{number}/project{number}.csproj" for number, path in enumerate(graph)}
    files = {names[path]: _project(spec, names) for path, spec in graph.items() if spec.get("frameworks")}
    return _with_all(files | ({"exact/exact.csproj": _exact(locked)} if locked else {}))


def floating(graph: Mapping[str, Data], packages: Path) -> dict[str, str]:
    """The versions that were fetched of each package whose version has a wildcard."""
    frameworks = (table(each) for spec in graph.values() for each in table(spec.get("frameworks")).values())
    names = {name for each in frameworks for name, version in _dependencies(each) if "*" in version}
    return {name: ", ".join(sorted(each.name for each in packages.glob(f"{name.lower()}/*"))) for name in sorted(names)}


def _with_all(files: dict[str, str]) -> dict[str, str]:
    ids = {path: f"{{00000000-0000-0000-0000-{number:012}}}" for number, path in enumerate(files, 1)}
    solution = [
        "Microsoft Visual Studio Solution File, Format Version 12.00",
        *(f'Project("{_CSHARP}") = "{Path(path).stem}", "{path}", "{id}"\nEndProject' for path, id in ids.items()),
        "Global\nGlobalSection(SolutionConfigurationPlatforms) = preSolution\nDebug|Any CPU = Debug|Any CPU",
        "EndGlobalSection\nGlobalSection(ProjectConfigurationPlatforms) = postSolution",
        *(f"{id}.Debug|Any CPU.{key} = Debug|Any CPU" for id in ids.values() for key in ("ActiveCfg", "Build.0")),
        "EndGlobalSection\nEndGlobal\n",
    ]
    # MSBuild would otherwise look for these in the folders around.
    shared = {f"Directory.{name}": "<Project />" for name in ("Build.props", "Build.targets", "Packages.props")}
    return files | shared | {ALL: "\n".join(solution)}


def _exact(packages: Iterable[tuple[str, str]]) -> str:
    framework = "<TargetFramework>netstandard2.0</TargetFramework>"
    return _document(framework, f"<ItemGroup>{''.join(_downloads(packages))}</ItemGroup>")


def _downloads(packages: Iterable[tuple[str, str]]) -> Iterator[str]:
    versions = defaultdict(set)
    for name, version in packages:
        versions[_plain(name)].add(f"[{_plain(version)}]")
    return (f'<PackageDownload Include="{name}" Version="{";".join(sorted(v))}" />' for name, v in versions.items())


def _project(spec: Data, names: Mapping[str, str]) -> str:
    restore = table(spec.get("restore"))
    is_pinning = bool(restore.get("CentralPackageTransitivePinningEnabled"))
    groups = {}
    for key, framework in table(spec.get("frameworks")).items():
        references = table(table(table(restore.get("frameworks")).get(key)).get("projectReferences"))
        items = [
            *_packages(table(framework), is_pinning=is_pinning),
            *(f'<ProjectReference Include="../{names[path]}" />' for path in references if path in names),
        ]
        groups[_plain(table(framework).get("framework", key))] = "".join(items)
    properties = {
        "TargetFrameworks": ";".join(groups),
        "RuntimeIdentifiers": ";".join(map(_plain, table(spec.get("runtimes")))),
        # A project takes the place of any package that has its name.
        "PackageId": re.sub(r"[^\w.-]", "_", str(restore.get("projectName"))),
        "Version": _plain(spec.get("version", "1.0.0")),
        "ManagePackageVersionsCentrally": is_pinning,
        "CentralPackageTransitivePinningEnabled": is_pinning,
        "CentralPackageFloatingVersionsEnabled": is_pinning,
    }
    return _document(
        "".join(f"<{name}>{value}</{name}>" for name, value in properties.items()),
        "".join(f"""<ItemGroup Condition="'$(TargetFramework)' == '{k}'">{v}</ItemGroup>""" for k, v in groups.items()),
    )


def _packages(framework: Data, *, is_pinning: bool) -> Iterator[str]:
    attribute = "VersionOverride" if is_pinning else "Version"
    for name, version in _dependencies(framework):
        private = (
            ' PrivateAssets="all"' if table(framework["dependencies"][name]).get("suppressParent") == "All" else ""
        )
        yield f'<PackageReference Include="{name}" {attribute}="{version}"{private} />'
    for name, version in table(framework.get("centralPackageVersions") if is_pinning else None).items():
        yield f'<PackageVersion Include="{_plain(name)}" Version="{_plain(version)}" />'
    downloads = map(table, array(framework.get("downloadDependencies")))
    exact = ((each.get("name"), re.findall(r"\[([^,\]]+)", str(each.get("version")))) for each in downloads)
    yield from _downloads((str(name), version) for name, versions in exact for version in versions)


def _dependencies(framework: Data) -> Iterator[tuple[str, str]]:
    for name, each in table(framework.get("dependencies")).items():
        yield _plain(name), _plain(table(each).get("version", "(, )"))


def _document(properties: str, items: str) -> str:
    return f'<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>{_PROPERTIES}{properties}</PropertyGroup>{items}</Project>'


def _plain(value: object) -> str:
    if not isinstance(value, str) or not _PLAIN.fullmatch(value):
        cause = f"a .NET project names {ascii(value)[:80]}, which is no package, version or framework"
        raise TouchstoneError("install-failed", f"{cause}; correct the project file")
    return value
