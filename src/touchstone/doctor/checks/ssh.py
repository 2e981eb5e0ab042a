"""The host that runs agents and gates, when that is not this one."""

from collections.abc import Iterator
from functools import partial

from touchstone.config.loop import Loop
from touchstone.doctor.results import Result, attempt, passed, warned
from touchstone.doctor.subject import Subject
from touchstone.executors.ssh.executor import SshWorkshop


def check_ssh(subject: Subject) -> Iterator[Result]:
    ssh, repository = subject.settings.execution.remote, subject.repository
    if ssh is None:
        return
    if subject.offline:
        yield warned("ssh", f"{ssh.host} was not tried", "run doctor without --offline")
        return
    loops = {loop.engine: name for name, loop in subject.settings.loop.items()}
    for index, (engine, name) in enumerate(loops.items()):
        loop = Loop(name, repository.config, repository.config_path)
        workshop = SshWorkshop(loop, ssh, subject.mirror, partial(subject.settings.engine_of, name), lambda *_: None)
        if index == 0:
            yield _isolation(workshop)
        yield from attempt(f"ssh.engine.{engine}", partial(_engine, workshop, engine))


def _isolation(workshop: SshWorkshop) -> Result:
    reached = f"{workshop.settings.host} is verified, and has this version of Touchstone"
    if workshop.is_independent():
        return passed("ssh", f"{reached} and a sandbox that passed its probe")
    repair = "run `touchstone doctor` there to see what its sandbox leaves open"
    return warned("ssh", f"{reached}, but an agent could outlive its sandbox, so auto-merge is refused", repair)


def _engine(workshop: SshWorkshop, name: str) -> Result:
    workshop.check_engine()
    return passed(f"ssh.engine.{name}", f"{workshop.loop.engine.name} is ready on {workshop.settings.host}")
