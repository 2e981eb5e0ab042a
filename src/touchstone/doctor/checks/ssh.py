"""The host that runs agents and gates, when that is not this one."""

from collections.abc import Iterator
from functools import partial

from touchstone.doctor.results import Result, attempt, passed, warned
from touchstone.doctor.subject import Subject
from touchstone.executors.ssh.executor import SshExecutor
from touchstone.ports.coordination import NoCalls


def check_ssh(subject: Subject) -> Iterator[Result]:
    ssh, repository = subject.settings.execution.remote, subject.repository
    if ssh is None:
        return
    if subject.offline:
        yield warned("ssh", f"{ssh.host} was not tried", "run doctor without --offline")
        return
    loops = {loop.engine: name for name, loop in subject.settings.loop.items()}
    for index, (engine, name) in enumerate(loops.items()):
        loop = repository.loop(name)
        executor = SshExecutor(loop, ssh, subject.mirror, NoCalls(loop.engine))
        if index == 0:
            yield _isolation(executor)
        yield from attempt(f"ssh.engine.{engine}", partial(_engine, executor, engine))


def _isolation(executor: SshExecutor) -> Result:
    reached = f"{executor.settings.host} is verified, and has this version of Touchstone"
    if executor.is_independent():
        return passed("ssh", f"{reached} and a sandbox that passed its probe")
    repair = "run `touchstone doctor` there to see what its sandbox leaves open"
    return warned("ssh", f"{reached}, but an agent could outlive its sandbox, so auto-merge is refused", repair)


def _engine(executor: SshExecutor, name: str) -> Result:
    executor.check_engine()
    return passed(f"ssh.engine.{name}", f"{executor.loop.engine.name} is ready on {executor.settings.host}")
