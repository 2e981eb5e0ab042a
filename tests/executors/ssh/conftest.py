"""A real sshd on loopback, with throwaway keys, and an `ssh` that reads nobody's configuration."""

import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess

import pytest

from tests.support.cli import BIN
from tests.support.waiting import wait_until


def make_key(file):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", file], check=True, timeout=60)
    return file.with_suffix(".pub").read_text()


def script(file, body):
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"#!/bin/sh\n{body}\n")
    file.chmod(0o755)
    return str(file)


class Server:
    def __init__(self, folder):
        self.folder, self.state = folder, folder / "far 100% state"
        self.known_hosts, self.identity = folder / "known hosts", folder / "my 100% key"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.trust(make_key(folder / "host"))
        (folder / "authorized").write_text(make_key(self.identity))
        (folder / "home").mkdir()
        (folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/authorized\n"
            f"PidFile none\nStrictModes no\nPermitUserRC no\nAuthenticationMethods publickey\nAcceptEnv *\n"
            f"SetEnv HOME={folder}/home\n"
        )
        client = f"{shutil.which('ssh')} -F /dev/null '-oSendEnv=*'"
        script(folder / "bin/ssh", f'echo "$*" >> {folder}/commands; echo $$ > {folder}/pid; exec {client} "$@"')

    def trust(self, key):
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {key}")

    def trust_another_key(self):
        self.trust(make_key(self.folder / "another"))

    def install(self, body):
        """A program to stand where Touchstone would."""
        return script(self.folder / "far bin/touchstone", body)

    def install_tapped(self):
        """Touchstone, keeping its environment and all that it is sent."""
        touchstone = shlex.quote(str(BIN / "touchstone"))
        tap = f'env >> {self.folder}/seen; exec {touchstone} "$@" < <(tee -a {self.folder}/seen 2>&-)'
        return self.install(f'exec bash -c {shlex.quote(tap)} - "$@"')

    def serve(self, member, **settings):
        member.env["PATH"] = f"{self.folder}/bin:{member.touchstone.env['PATH']}"
        ssh = {
            "host": f"ssh://{getpass.getuser()}@127.0.0.1:{self.port}",
            "workdir": str(self.folder / "unused"),
            "state_dir": str(self.state),
            "command": str(BIN / "touchstone"),
            "identity_file": str(self.identity),
            "known_hosts_file": str(self.known_hosts),
        }
        return member.configure(execution={"target": "ssh", "ssh": ssh | settings})

    def drop_connection(self):
        os.kill(int((self.folder / "pid").read_text()), signal.SIGKILL)


@pytest.fixture
def sshd(tmp_path):
    program = shutil.which("sshd")
    if program is None:
        pytest.skip("sshd is not on PATH; see .ci/services")
    folder = tmp_path / "sshd"
    folder.mkdir()
    server, log = Server(folder), folder / "log"
    log.touch()
    with subprocess.Popen([os.path.realpath(program), "-D", "-f", folder / "config", "-E", log], env={}) as child:
        try:
            wait_until(lambda: "Server listening" in log.read_text() or child.poll() is not None)
            assert child.poll() is None, log.read_text()
            yield server
        finally:
            child.terminate()
