"""What each package manager needs to install from a lockfile, and to use the result offline."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Manager:
    """`hook_free` is None when no option stops it from running packages' code. `consent` is the gate's key for that.

    In a variable, `{tools}` is a folder that is cached with the install.
    """

    lockfiles: tuple[str, ...]
    command: str
    hook_free: str | None
    consent: str
    programs: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    offline: Mapping[str, str] = field(default_factory=dict)


def _node(lockfiles: tuple[str, ...], command: str, hook_free: str = "--ignore-scripts", **variables: str) -> Manager:
    shared = {"COREPACK_HOME": "{tools}/corepack", "npm_config_update_notifier": "false"}
    return Manager(lockfiles, command, hook_free, "allow_scripts", "node_modules/.bin", shared | variables)


def _python(
    lockfile: str | None, command: str, hook_free: str | None, offline: Mapping[str, str], **variables: str
) -> Manager:
    return Manager(
        (lockfile,) if lockfile else (), command, hook_free, "allow_build_hooks", ".venv/bin", variables, offline
    )


MANAGERS = {
    "npm": _node(("package-lock.json", "npm-shrinkwrap.json"), "npm ci --no-audit --no-fund"),
    "pnpm": _node(
        ("pnpm-lock.yaml",),
        "pnpm install --frozen-lockfile",
        "--ignore-scripts --ignore-pnpmfile",
        PNPM_HOME="{tools}/pnpm",
        npm_config_verify_deps_before_run="false",
        pnpm_config_verify_deps_before_run="false",
    ),
    "yarn": _node(("yarn.lock",), "yarn install --frozen-lockfile"),
    "yarn-berry": _node(
        ("yarn.lock",), "yarn install --immutable", "--mode=skip-build", YARN_GLOBAL_FOLDER="{tools}/yarn"
    ),
    "bun": _node(("bun.lock", "bun.lockb"), "bun install --frozen-lockfile"),
    "uv": _python(
        "uv.lock",
        "uv sync --frozen --all-packages",
        "--no-install-workspace --no-build",
        {"UV_NO_SYNC": "1", "UV_FROZEN": "1", "UV_OFFLINE": "1"},
        UV_PYTHON_INSTALL_DIR="{tools}/python",
    ),
    "poetry": _python("poetry.lock", "poetry install --no-interaction", None, {}, POETRY_VIRTUALENVS_IN_PROJECT="true"),
    "pdm": _python("pdm.lock", "pdm sync", "--no-self", {}, PDM_CHECK_UPDATE="false"),
    "pip": _python(None, ".venv/bin/python -m pip install --no-input", "--only-binary :all:", {}),
    "cargo": Manager(
        ("Cargo.lock",),
        "cargo fetch --locked",
        "",
        "allow_build_hooks",
        variables={"CARGO_HOME": "{tools}/cargo"},
        offline={"CARGO_NET_OFFLINE": "true"},
    ),
    "go": Manager(
        ("go.mod",),
        "go mod download",
        "",
        "allow_build_hooks",
        variables={"GOMODCACHE": "{tools}/go", "GOFLAGS": "-modcacherw"},
    ),
    # A restore evaluates the project's MSBuild files, which can run anything.
    "dotnet": Manager(
        (),
        "dotnet restore",
        None,
        "allow_build_hooks",
        variables={"NUGET_PACKAGES": "{tools}/nuget", "DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_NOLOGO": "1"},
    ),
}
