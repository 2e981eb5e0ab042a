"""How each package manager fetches, and what it needs to run offline afterwards."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, NamedTuple
from urllib.parse import urlsplit

import yaml

from touchstone.core.prepared import Step
from touchstone.installers.node import settings
from touchstone.installers.node.project import Project
from touchstone.installers.node.settings import Replacements
from touchstone.ports.installer import FetchSite, Site
from touchstone.stacks.folders import join

Argv = tuple[str, ...]
# Without these a gate's `npx` waits a minute for the network before it fails.
_QUIET = {"npm_config_update_notifier": "false", "npm_config_fetch_retries": "0", "COREPACK_ENABLE_AUTO_PIN": "0"}
# Yarn refuses to run a script unless the lockfile holds every dependency, and a tracked file cannot be changed.
_LOCKFILE_PLUGIN = """\
module.exports = {{ name: "installed-lockfile", factory(require) {{
  const {{ xfs }} = require("@yarnpkg/fslib"), read = xfs.readFilePromise.bind(xfs);
  xfs.readFilePromise = (path, ...rest) => read(path === {tracked} ? {installed} : path, ...rest);
  const exists = xfs.existsSync.bind(xfs);
  xfs.existsSync = (path) => path === {tracked} || exists(path);
  return {{}};
}} }};
"""


_ASK_MACHINE = """\
const fs = require('fs'), path = require('path'), env = process.env;
const npmrc = path.join(env.HOME, '.npmrc'), prefix = path.resolve(process.execPath, '../..');
const [, usual] = /^registry=(.*)/m.exec(fs.existsSync(npmrc) ? fs.readFileSync(npmrc, 'utf8') : '') || [];
const headers = fs.existsSync(path.join(prefix, 'include/node/node.h')) ? prefix : '';
[env.npm_config_registry || env.NPM_CONFIG_REGISTRY, usual, env.NO_PROXY || env.no_proxy, headers].join('\\n')"""
_ASK_DEFAULTS = """\
ask() { env -i PATH="$PATH" HOME="$(mktemp -d)" TMPDIR="$TMPDIR" "$@" config get registry; }
ask yarn --silent --no-default-rc && ask npm --globalconfig=/dev/null"""


class Machine(NamedTuple):
    """What a fetch finds in its sandbox. Only npm is sure to understand the runner's settings in that form."""

    mirror: str = ""
    """The registry that replaces the repository's default one."""
    default_registry: str = ""
    no_proxy: str = ""
    headers: str = ""
    """The folder that Node is installed in, if it has Node's headers."""
    public_registries: tuple[str, ...] = ()
    """Where Yarn 1 and npm look with no settings. It is asked only if there is a mirror for them."""


class Manager:
    program: ClassVar[str]
    lockfiles: ClassVar[Argv]
    own_scripts: ClassVar[Argv] = ("install", "prepare")
    """The scripts of a project that an install runs, each with its `pre` and `post` script."""
    without_scripts: ClassVar[Argv] = ("--ignore-scripts",)

    def __init__(self, project: Project, machine: Machine) -> None:
        self.project, self.machine = project, machine

    @property
    def _registry_option(self) -> Argv:
        return (f"--registry={self.machine.mirror}/",) if self.machine.mirror else ()

    @property
    def is_locked(self) -> bool:
        return self.project.has(*self.lockfiles)

    def installs(self, site: Site) -> list[Argv]:
        """The commands to try in turn, the most exact first."""
        raise NotImplementedError

    def online(self, site: Site) -> dict[str, str]:
        return {}

    def offline(self, site: Site) -> dict[str, str]:
        return dict(_QUIET)

    def replacements(self) -> Replacements:
        """The lockfiles are listed so that they are put back."""
        paths = (join(self.project.folder, name) for name in self.lockfiles)
        texts = {path: self.project.files.text(path) if path in self.project.tree.paths else None for path in paths}
        return settings.without_code(self.project) | {p: t for p, t in texts.items() if not p.endswith(".lockb")}

    def keep_lockfile(self, site: FetchSite) -> None:
        """Called after a fetch, while the lockfile that it wrote is still there."""

    def dependency_scripts(self) -> Step | None:
        """The manager's own command for running dependencies' scripts, if they cannot be run one by one."""
        return None


class Npm(Manager):
    program = "npm"
    lockfiles = ("npm-shrinkwrap.json", "package-lock.json")
    own_scripts = ("install", "prepublish", "prepare")

    @property
    def is_locked(self) -> bool:
        lines = settings.lines_of(self.project, join(self.project.folder, ".npmrc"))
        return super().is_locked and ("package-lock", "false") not in lines

    def installs(self, site: Site) -> list[Argv]:
        options = ("--no-audit", "--no-fund", "--loglevel=error")
        exact = [("npm", "ci", *options), ("npm", "ci", *options, "--legacy-peer-deps")] if self.is_locked else []
        return [*exact, ("npm", "install", *options), ("npm", "install", *options, "--legacy-peer-deps", "--force")]

    def online(self, site: Site) -> dict[str, str]:
        return {"npm_config_update_notifier": "false", "npm_config_cache": str(site.downloads / "npm")}

    def replacements(self) -> Replacements:
        """npm rewrites a yarn.lock that it finds."""
        return super().replacements() | {join(self.project.folder, "yarn.lock"): None}


class Pnpm(Manager):
    program = "pnpm"
    lockfiles = ("pnpm-lock.yaml",)
    without_scripts = ("--ignore-scripts", "--ignore-pnpmfile")
    _AS_INSTALLED: ClassVar = {
        "manage_package_manager_versions": "false",
        "package_manager_strict": "false",
        "pm_on_fail": "ignore",
        "runtime_on_fail": "ignore",
        "verify_deps_before_run": "false",
        "engine_strict": "false",
        "update_notifier": "false",
    }

    def installs(self, site: Site) -> list[Argv]:
        install = ("pnpm", "install", f"--store-dir={site.downloads / 'pnpm'}", *self._registry_option)
        return [*([(*install, "--frozen-lockfile")] if self.is_locked else []), (*install, "--no-frozen-lockfile")]

    def online(self, site: Site) -> dict[str, str]:
        return _for_pnpm(self._AS_INSTALLED | {"strict_peer_dependencies": "false", "strict_dep_builds": "false"})

    def offline(self, site: Site) -> dict[str, str]:
        return _QUIET | _for_pnpm(self._AS_INSTALLED)


class Yarn(Manager):
    program = "yarn"
    lockfiles = ("yarn.lock",)
    own_scripts = Npm.own_scripts
    _AS_INSTALLED: ClassVar = {"YARN_IGNORE_PATH": "1", "SKIP_YARN_COREPACK_CHECK": "1"}

    def installs(self, site: Site) -> list[Argv]:
        # Yarn 1 keeps to the lockfile for every range that it holds.
        options = ("--pure-lockfile", "--non-interactive", "--no-progress", "--ignore-engines", *self._registry_option)
        return [("yarn", "install", *options, f"--cache-folder={site.downloads / 'yarn'}")]

    def online(self, site: Site) -> dict[str, str]:
        return self._AS_INSTALLED | {"YARN_DISABLE_SELF_UPDATE_CHECK": "true"}

    def offline(self, site: Site) -> dict[str, str]:
        # A later Yarn, in another folder, would refuse this setting under a name that starts with YARN_.
        return _QUIET | self._AS_INSTALLED | {"npm_config_ignore_engines": "true"}

    def replacements(self) -> Replacements:
        """The lockfile holds whole addresses, which Yarn uses whatever the registry is."""
        replacements, lockfile = super().replacements(), join(self.project.folder, "yarn.lock")
        if (mirror := self.machine.mirror or self.machine.default_registry) and (text := replacements[lockfile]):
            hosts = "|".join(re.escape(urlsplit(url).netloc) for url in self.machine.public_registries)
            replacements[lockfile] = re.sub(f"https?://(?:{hosts})/", lambda _: f"{mirror}/", text)
        return replacements


class Berry(Manager):
    """Yarn 2 and later."""

    program = "yarn"
    lockfiles = ("yarn.lock",)
    own_scripts = ("install",)
    without_scripts = ("--mode=skip-build",)

    def installs(self, site: Site) -> list[Argv]:
        return [("yarn", "install")]

    def online(self, site: Site) -> dict[str, str]:
        variables = self._always(site)
        if mirror := self.machine.mirror:
            variables["YARN_NPM_REGISTRY_SERVER"] = mirror
        return variables

    def offline(self, site: Site) -> dict[str, str]:
        plugin = {"YARN_PLUGINS": str(self._plugin(site))} if self._plugin(site).exists() else {}
        return _QUIET | self._always(site) | plugin

    def replacements(self) -> Replacements:
        """Yarn ignores the usual variables for proxies. A lockfile, even an empty one, marks its project's root."""
        folder, replacements = self.project.folder, super().replacements()
        own = settings.berry_settings(self.project, folder)
        own |= {"httpsProxy": "${HTTPS_PROXY:-}", "httpProxy": "${HTTP_PROXY:-}"}
        direct = self.machine.no_proxy.replace(" ", "").split(",")
        hosts = [each for host in filter(None, direct) for each in (host.lstrip("*."), f"*.{host.lstrip('*.')}")]
        own["networkSettings"] = {host or "*": {"httpsProxy": "", "httpProxy": ""} for host in hosts}
        if (mirror := urlsplit(self.machine.mirror)).scheme == "http":
            own["unsafeHttpWhitelist"] = [*own.get("unsafeHttpWhitelist", ()), mirror.hostname]
        lockfile = join(folder, "yarn.lock")
        return replacements | {join(folder, ".yarnrc.yml"): yaml.safe_dump(own), lockfile: replacements[lockfile] or ""}

    def keep_lockfile(self, site: FetchSite) -> None:
        tracked, installed = site.repo / self.project.folder / "yarn.lock", self._plugin(site).with_suffix(".lock")
        written = tracked.read_text(encoding="utf-8")
        if written != self.project.read.lockfile(join(self.project.folder, "yarn.lock")):
            installed.write_text(written, encoding="utf-8")
            paths = {"tracked": json.dumps(str(tracked)), "installed": json.dumps(str(installed))}
            self._plugin(site).write_text(_LOCKFILE_PLUGIN.format(**paths))

    def dependency_scripts(self) -> Step:
        """Its packages may be zip files, so Yarn runs their scripts itself. It goes on after one that fails."""
        return Step(argv=("yarn", "install", "--inline-builds"), cwd=self.project.folder)

    def _plugin(self, site: Site) -> Path:
        return site.store / f"yarn-{self.project.folder.encode().hex()[-200:]}.cjs"

    def _always(self, site: Site) -> dict[str, str]:
        return {
            "YARN_IGNORE_PATH": "1",
            "YARN_GLOBAL_FOLDER": str(site.store / "yarn"),
            "YARN_ENABLE_TELEMETRY": "0",
            "YARN_ENABLE_IMMUTABLE_INSTALLS": "0",
        }


class Bun(Manager):
    program = "bun"
    lockfiles = ("bun.lock", "bun.lockb")

    def installs(self, site: Site) -> list[Argv]:
        options = ("--no-save", "--no-progress", f"--cache-dir={site.downloads / 'bun'}", *self._registry_option)
        return [("bun", "install", *options)]


def manager_of(name: str, project: Project, site: FetchSite) -> Manager:
    def ask(*argv: str) -> str:
        return site.fetch(Step(argv=argv, cwd=project.folder, env={"YARN_IGNORE_PATH": "1"})).stdout.decode()

    with settings.replaced(site.repo, settings.without_code(project)):
        answers = ask("node", "-p", _ASK_MACHINE).splitlines()
        is_berry = name == "yarn" and not ask("yarn", "--version").startswith(("0.", "1."))
    kind = Berry if is_berry else {"npm": Npm, "pnpm": Pnpm, "yarn": Yarn, "bun": Bun}[name]
    mirror, usual, no_proxy, headers = (answer.rstrip("/") for answer in answers[:4])
    machine = Machine(mirror, usual, no_proxy, headers)
    if kind is Yarn and (mirror or usual):
        public = site.fetch(Step(argv=("sh", "-c", _ASK_DEFAULTS), cwd="/")).stdout.decode()
        machine = machine._replace(public_registries=tuple(public.split()))
    return kind(project, machine)


def _for_pnpm(values: Mapping[str, str]) -> dict[str, str]:
    """The prefix changed with version 11. A script gets a lower-case `false` as empty, so pnpm in it needs capitals."""
    lower = {f"{prefix}_config_{key}": value for prefix in ("npm", "pnpm") for key, value in values.items()}
    return lower | {name.upper(): value for name, value in lower.items()}
