"""Makes runtimes that ignore TMPDIR work where the machine's /tmp is closed and cannot be replaced."""

import shutil
from collections.abc import Mapping

from touchstone.ports.sandbox import SandboxSession

# .NET keeps its named locks in /tmp. NuGet takes one at each start, unless this file is in the home folder.
_NUGET_MARK = ".local/share/NuGet/Migrations/1"
# MSBuild's workers and the compiler's server talk through sockets in /tmp. With these, one process does it all.
_ONE_PROCESS = {"DOTNET_PROCESSOR_COUNT": "1", "UseSharedCompilation": "false"}


def prepare_home(session: SandboxSession) -> None:
    (mark := session.home / _NUGET_MARK).parent.mkdir(parents=True)
    mark.touch()


def variables(session: SandboxSession, env: Mapping[str, str]) -> dict[str, str]:
    """What to add to a command's `env`, for the runtimes that it can start."""
    added = {}
    if "JAVA_HOME" in env or shutil.which("java", path=env.get("PATH")):
        options = f'-Djava.io.tmpdir="{session.tmp}" -Duser.home="{session.home}"'
        added["JAVA_TOOL_OPTIONS"] = f"{options} {env.get('JAVA_TOOL_OPTIONS', '')}".strip()
    if shutil.which("dotnet", path=env.get("PATH")):
        added |= {name: value for name, value in _ONE_PROCESS.items() if name not in env}
    return added
