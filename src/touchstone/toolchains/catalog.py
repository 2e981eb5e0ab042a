"""The tools that Touchstone can provide. A repository chooses among their versions, and nothing else."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Tool:
    programs: tuple[str, ...]
    """Those that it must have. The first is asked for the version."""
    source: Literal["conda", "npm", "pypi"]
    packages: tuple[str, ...]
    """The first has the tool's version."""
    also: tuple[str, ...] = ()
    """Other programs to put on PATH, where it has them."""
    line: int = 1
    """How many numbers the releases of one line share."""
    lines: tuple[str, ...] = ()
    """The lines to install when several would do, best first. Without any, the newest is taken."""
    ask: tuple[str, ...] = ("--version",)
    home_mark: str | None = None
    """Something that only the tool's own folder holds."""
    home_variable: str | None = None
    runs_on: str | None = None
    debian: tuple[str, ...] = ()
    """In an image, these Debian packages provide it."""


_JDK = ("jar", "javadoc", "javap", "jshell", "jlink", "jdeps", "jcmd", "jstack", "keytool", "jarsigner")
_POSTGRESQL = ("psql", "createdb", "createuser", "dropdb", "pg_isready", "pg_dump", "pg_restore")

# A tool comes after the one that it runs on. Images install them in this order, and so share their first layers.
TOOLS = {
    "node": Tool(("node",), "conda", ("nodejs",), ("npm", "npx"), lines=("24", "22", "26", "20", "18", "16", "14")),
    "python": Tool(
        ("python3",),
        "conda",
        ("python", "pip"),
        ("python", "pip", "pip3", "python3-config"),
        line=2,
        lines=("3.13", "3.12", "3.11", "3.14", "3.10", "3.9", "3.8"),
    ),
    "java": Tool(
        ("javac", "java"),
        "conda",
        ("openjdk",),
        _JDK,
        lines=("17", "21", "25", "11", "8"),
        ask=("-version",),
        home_mark="release",
        home_variable="JAVA_HOME",
    ),
    "go": Tool(
        ("go",), "conda", ("go",), ("gofmt",), line=2, ask=("version",), home_mark="pkg/tool", home_variable="GOROOT"
    ),
    "rust": Tool(
        ("rustc", "cargo"),
        "conda",
        ("rust",),
        ("rustdoc", "rustfmt", "cargo-fmt", "cargo-clippy", "clippy-driver"),
        line=2,
        home_mark="lib/rustlib",
    ),
    "dotnet": Tool(
        ("dotnet",),
        "conda",
        ("dotnet-sdk", "dotnet-runtime", "dotnet-aspnetcore"),
        line=2,
        lines=("10.0", "8.0"),
        home_mark="sdk",
        home_variable="DOTNET_ROOT",
    ),
    "npm": Tool(("npm",), "npm", ("npm",), ("npx",), lines=("10", "11"), runs_on="node"),
    "pnpm": Tool(("pnpm",), "npm", ("pnpm",), ("pnpx",), lines=("10",), runs_on="node"),
    "yarn": Tool(("yarn",), "npm", ("yarn",), ("yarnpkg",), lines=("1", "4"), runs_on="node"),
    "bun": Tool(("bun",), "npm", ("bun",), ("bunx",), lines=("1",), runs_on="node"),
    "uv": Tool(("uv",), "pypi", ("uv",), ("uvx",), line=2),
    "poetry": Tool(("poetry",), "pypi", ("poetry",), lines=("2",)),
    "pdm": Tool(("pdm",), "pypi", ("pdm",), lines=("2",)),
    "maven": Tool(("mvn",), "conda", ("maven",), lines=("3",), home_mark="boot", runs_on="java"),
    "gradle": Tool(("gradle",), "conda", ("gradle",), lines=("8", "9"), home_mark="lib/plugins", runs_on="java"),
    "postgresql": Tool(
        ("postgres", "initdb", "pg_ctl"), "conda", ("postgresql",), _POSTGRESQL, lines=("17",), debian=("postgresql",)
    ),
    "redis": Tool(("redis-server",), "conda", ("redis-server",), ("redis-cli",), debian=("redis-server",)),
    "cc": Tool(
        ("gcc", "g++"),
        "conda",
        ("gcc", "gxx", "binutils"),
        ("cc", "c++", "cpp", "ar", "as", "ld", "nm", "ranlib", "strip", "objcopy"),
        lines=("14",),
        ask=("-dumpversion",),
        debian=("g++", "gcc", "libc6-dev", "pkgconf"),
    ),
    "make": Tool(("make",), "conda", ("make",), debian=("make",)),
    "libpq": Tool(("pg_config",), "conda", ("libpq",), lines=("17",), debian=("libpq-dev",)),
}
TOOL_OF_PROGRAM = {
    **{program: name for name, tool in TOOLS.items() for program in (*tool.programs, *tool.also)},
    "gradlew": "gradle",
    "mvnw": "maven",
}
TOOLS_OF_MANAGER = {
    **{manager: ("node", manager) for manager in ("npm", "pnpm", "yarn", "bun")},
    **{manager: ("python", "uv", manager) for manager in ("uv", "poetry", "pdm")},
    **{manager: ("java", manager) for manager in ("maven", "gradle")},
    "pip": ("python", "uv"),
    "cargo": ("rust",),
    "go": ("go",),
    "dotnet": ("dotnet",),
}
BUILD_VARIABLES = ("TOUCHSTONE_CONDA_FORGE_URL", "NPM_CONFIG_REGISTRY", "PIP_INDEX_URL")
"""The mirrors that an image's build is told of."""
MIRROR_VARIABLES = (*BUILD_VARIABLES, "npm_config_registry", "UV_DEFAULT_INDEX")
NOT_IN_IMAGE = "left out of the image: "
"""Starts the line with which a build reports a toolchain that it could not install."""
