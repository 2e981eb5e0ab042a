"""Runs one unit in a container, within its limits, and with no network but the egress proxy.

A pack that declares hosts shares the network of a relay container, which has only loopback. The relay passes one port
to the proxy's socket. So there is no route to filter: no gateway, no DNS, and no address of this machine.
"""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from docker.errors import APIError
from docker.types import LogConfig, Mount, Ulimit

from touchstone.core.container import BASE_VARIABLE, DEFAULT_BASE
from touchstone.core.limits import MIB
from touchstone.core.sanitize import first_few, shorten
from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.plans.schema import Resources
from touchstone.evaluation.problems import Diagnostic
from touchstone.evaluation.runs.built_in import RUNS, Termination, Unit, UnitResult
from touchstone.evaluation.runs.containers import output
from touchstone.evaluation.runs.containers.engine import Image, container, digest_of, find_image
from touchstone.evaluation.runs.containers.proxy import CONNECTIONS, EgressProxy
from touchstone.evaluation.runs.settings import Containment
from touchstone.fleet.operations.containers import connect_docker, explaining_docker
from touchstone.system import folders

_PORT, _SOCKET = 31280, "/proxy.sock"
_PROXY_VARIABLES = {
    spelled: value
    for name, value in {
        **dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{_PORT}"),
        "no_proxy": "localhost,127.0.0.1,::1",
    }.items()
    for spelled in (name, name.upper())
} | {"NODE_USE_ENV_PROXY": "1"}
_RELAY = Resources(memory_mb=512, pids=2 * CONNECTIONS + 16)
_RELAY_SECONDS, _LAST_LINES, _KILLED = 60, 10, 137


class _NoRelay(Exception):
    pass


class ContainerRunner:
    def __init__(self, units: Sequence[Unit], out: Folder, containment: Containment) -> None:
        """Finds every image first, so that a missing one stops the run before any pack has spent anything."""
        self._docker, self._out, self._containment = connect_docker().api, out, containment
        self._relay_image: Image = {}
        self.proxy_digests: list[str] = []
        with explaining_docker():
            self._cpus = self._docker.info()["NCPU"]
            self._images = {name: find_image(self._docker, name) for name in {unit.pack.image for unit in units}}
            if any(unit.pack.egress for unit in units) and not containment.allow_unenforced_egress:
                base = os.environ.get(BASE_VARIABLE) or DEFAULT_BASE
                self._relay_image = find_image(self._docker, base)
                self.proxy_digests = [digest_of(base, self._relay_image)]

    def run(self, unit: Unit) -> UnitResult:
        started, problems = time.monotonic(), list[Diagnostic]()
        with explaining_docker():
            try:
                with self._output(unit, problems) as folder, self._network(unit, problems) as (network, variables):
                    result = self._run(unit, folder, network, variables)
            except (APIError, _NoRelay) as error:
                cause = error.explanation if isinstance(error, APIError) else None
                result = UnitResult(unit.run_id, 0, error=shorten(cause or str(error), 500))
        return replace(result, wall_seconds=time.monotonic() - started, problems=[*result.problems, *problems])

    def _run(self, unit: Unit, folder: Path, network: str, variables: dict[str, str]) -> UnitResult:
        limit = self._containment.output_mb * MIB
        systems = {role: system.model_dump() for role, system in unit.systems.items()}
        params = {**unit.pack.params, "seed": unit.seed, "replicate": unit.replicate}
        settings = self._confined(
            unit.pack.resources,
            network_mode=network,
            mounts=[Mount("/output", str(folder), "bind")],
            tmpfs={"/tmp": "exec,mode=1777"},
            # One byte over, so that a file which was cut short shows as too large.
            ulimits=[Ulimit(name="fsize", soft=limit + 1, hard=limit + 1), Ulimit(name="core", soft=0, hard=0)],
        )
        settings["command"] = ["--systems-params", _json(systems), "--test-params", _json(params)]
        settings["environment"] = {**self._containment.variables, **variables}
        with container(self._docker, self._images[unit.pack.image], unit.run_id, **settings) as name:
            self._docker.start(name)
            code, termination = self._wait(name, folder, limit)
            said = self._last_lines(name) if code or termination else ""
        problems = [_warning(unit, "pack_output", f"its output ended with:\n  | {said}")] if said else []
        enforced = (network != "bridge") if unit.pack.egress else None
        return UnitResult(unit.run_id, 0, code, termination, enforced, problems=problems)

    def _wait(self, name: str, folder: Path, limit: int) -> tuple[int, Termination | None]:
        deadline, pause = time.monotonic() + self._containment.timeout_seconds, 0.02
        while (state := self._docker.inspect_container(name)["State"])["Running"]:
            is_late = time.monotonic() > deadline
            if is_late or output.is_over_limit(folder, limit):
                # It may have ended by itself since.
                with suppress(APIError):
                    self._docker.kill(name)
                return self._docker.wait(name)["StatusCode"], "timeout" if is_late else "cancelled"
            time.sleep(pause := min(1.2 * pause, 1))
        code = state["ExitCode"]
        if output.is_over_limit(folder, limit):
            return code, "cancelled"
        # Docker sometimes misses the kernel's event, and nothing else sends the pack SIGKILL.
        return code, "out_of_memory" if code == _KILLED or (code and state["OOMKilled"]) else None

    @contextmanager
    def _output(self, unit: Unit, problems: list[Diagnostic]) -> Iterator[Path]:
        """No other user can enter the folder until it is cleaned. What an interrupted pack wrote is kept too."""
        runs = self._out.path.resolve() / RUNS
        runs.mkdir(exist_ok=True)
        folder = Path(mkdtemp(prefix=f".{unit.run_id}.", dir=runs), "output")
        folder.mkdir()
        try:
            yield folder
        finally:
            if removed := output.clean(folder, self._containment.output_mb * MIB):
                message = f"removed what is no plain file, or is over a limit: {first_few(removed, 5)}"
                problems.append(_warning(unit, "output_removed", message))
            folder.rename(runs / unit.run_id)
            folders.remove(folder.parent)

    @contextmanager
    def _network(self, unit: Unit, problems: list[Diagnostic]) -> Iterator[tuple[str, dict[str, str]]]:
        """Docker's network mode for the pack, and the variables that name its proxy."""
        if not unit.pack.egress or self._containment.allow_unenforced_egress:
            yield "bridge" if unit.pack.egress else "none", {}
            return
        with ExitStack() as stack:
            path = Path(stack.enter_context(TemporaryDirectory(prefix="touchstone-")), "proxy")
            log = stack.enter_context(self._out.append(f"{unit.folder}.egress.log"))
            proxy = stack.enter_context(EgressProxy(path, unit.pack.egress, self._containment.routes, log))
            settings = self._confined(_RELAY, network_mode="none", mounts=[Mount(_SOCKET, str(path), "bind")])
            script = Path(__file__).with_name("relay.pl").read_text()
            settings["entrypoint"] = ["perl", "-e", script, str(_PORT), _SOCKET, str(CONNECTIONS)]
            relay = stack.enter_context(container(self._docker, self._relay_image, "relay", **settings))
            self._start_relay(relay)
            yield f"container:{relay}", _PROXY_VARIABLES
        if proxy.denied:
            message = f"it was denied {first_few(sorted(proxy.denied), 5)}; see {unit.folder}.egress.log"
            problems.append(_warning(unit, "egress_denied", message))
        if proxy.log_is_full:
            problems.append(_warning(unit, "egress_denied", "its egress log filled up, and later requests were denied"))

    def _start_relay(self, name: str) -> None:
        self._docker.start(name)
        deadline = time.monotonic() + _RELAY_SECONDS
        while b"ready\n" not in self._docker.logs(name, stderr=False):
            if time.monotonic() > deadline or not self._docker.inspect_container(name)["State"]["Running"]:
                raise _NoRelay(f"the egress relay did not start: {self._last_lines(name)}")
            time.sleep(0.02)

    def _confined(self, resources: Resources, **host: Any) -> dict[str, Any]:
        memory = resources.memory_mb * MIB
        config = self._docker.create_host_config(
            mem_limit=memory,
            memswap_limit=memory,
            # Docker refuses a limit above the processors that it has, or below a hundredth of one.
            nano_cpus=int(max(0.01, min(resources.cpus, self._cpus)) * 1e9),
            pids_limit=resources.pids,
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            log_config=LogConfig(type="json-file", config={"max-size": "1m", "max-file": "2"}),
            **host,
        )
        return {"host_config": config, "user": f"{os.getuid()}:{os.getgid()}", "healthcheck": {"test": ["NONE"]}}

    def _last_lines(self, name: str) -> str:
        """For the terminal only: a pack that prints a request prints its key."""
        text = self._docker.logs(name, tail=_LAST_LINES).decode(errors="replace")
        for secret in sorted(filter(None, self._containment.variables.values()), key=len, reverse=True):
            text = text.replace(secret, "[redacted]")
        return "\n  | ".join(shorten(line, 300) for line in text.splitlines()[-_LAST_LINES:])


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def _warning(unit: Unit, code: str, message: str) -> Diagnostic:
    return Diagnostic(code, f"{unit.run_id}: {message}", "warning", subject=unit.run_id)
