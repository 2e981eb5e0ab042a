"""A real Kubernetes API server on loopback, and a rendered pod run by Docker, as there is no kubelet."""

import os
import secrets
import shutil
import socket
import subprocess
import uuid
from contextlib import ExitStack

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.waiting import wait_until

PROGRAMS = ("etcd", "kube-apiserver", "kubectl")


def of_kind(file, kind):
    return [found for found in yaml.safe_load_all(file.read_text()) if found["kind"] == kind]


def pod_of(workload):
    """Of a CronJob or a Deployment."""
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]["spec"]


class Cluster:
    def __init__(self, folder, cleanup):
        self.folder, self._cleanup = folder, cleanup
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}
        with ExitStack() as probes:
            sockets = [probes.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
            client, peer, port = (each.getsockname()[1] for each in sockets)
        self._write_credentials(f"https://127.0.0.1:{port}")
        store, peers = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
        self._start(
            *("etcd", f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
            *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
            f"--initial-cluster=default={peers}",
        )
        server = self._start(
            *("kube-apiserver", f"--etcd-servers={store}", f"--secure-port={port}", "--cert-dir=certs"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
            *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24"),
            *("--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key"),
            f"--service-account-issuer=https://127.0.0.1:{port}",
        )
        log = folder / "kube-apiserver.log"

        def ready():
            assert server.poll() is None, log.read_text()
            return self.shell("kubectl get --raw /readyz", check=False).returncode == 0

        wait_until(ready, log.read_text)

    def shell(self, script, *, cwd=None, env=None, stdin="", check=True):
        options = {"cwd": cwd or self.folder, "env": {**self.env, **(env or {})}, "input": stdin, "timeout": 240}
        done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, **options)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def enter_restricted_namespace(self):
        name = f"t{uuid.uuid4().hex[:8]}"
        levels = " ".join(f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
        self.shell(
            f"kubectl create namespace {name}; kubectl label namespace {name} {levels};"
            f"kubectl config set-context --current --namespace {name}; kubectl create serviceaccount default"
        )

    def _write_credentials(self, url):
        token, key = secrets.token_hex(16), rsa.generate_private_key(65537, 2048)
        form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (self.folder / "accounts.key").write_bytes(key.private_bytes(*form))
        (self.folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        config = {
            "clusters": [{"name": "t", "cluster": {"server": url, "certificate-authority": "certs/apiserver.crt"}}],
            "users": [{"name": "t", "user": {"token": token}}],
            "contexts": [{"name": "t", "context": {"cluster": "t", "user": "t"}}],
            "current-context": "t",
        }
        (self.folder / "kubeconfig").write_text(yaml.safe_dump(config))

    def _start(self, *argv):
        with (self.folder / f"{argv[0]}.log").open("wb") as log:
            child = subprocess.Popen(argv, cwd=self.folder, env=self.env, stdout=log, stderr=log)
        self._cleanup.callback(child.wait)
        self._cleanup.callback(child.kill)
        return child


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if not all(map(shutil.which, PROGRAMS)):
        pytest.skip('no Kubernetes programs are on PATH; as root, run: eval "$(bash .ci/services start)"')
    with ExitStack() as cleanup:
        yield Cluster(tmp_path_factory.mktemp("cluster"), cleanup)


class Pod:
    """Takes its image, command, user, mounts and restrictions from the CronJob, as a kubelet would."""

    def __init__(self, docker, cron_job, folder, secret, extra_options=()):
        self.docker, self.name = docker, f"pod-{uuid.uuid4().hex[:8]}"
        pod = pod_of(cron_job)
        (self.container,), user = pod["containers"], pod["securityContext"]
        limits = self.container["securityContext"]
        variables = {**secret, **{each["name"]: each["value"] for each in self.container.get("env", ())}}
        self.options = [
            *("--pull=never", f"--user={user['runAsUser']}:{user['runAsGroup']}", f"--group-add={user['fsGroup']}"),
            f"--read-only={limits['readOnlyRootFilesystem']}",
            f"--security-opt=no-new-privileges={not limits['allowPrivilegeEscalation']}".lower(),
            *(f"--cap-drop={name}" for name in limits["capabilities"]["drop"]),
            *(f"--env={name}={value}" for name, value in variables.items()),
            *extra_options,
        ]
        for mount in self.container["volumeMounts"]:
            volume = folder / mount["name"]
            volume.mkdir(parents=True)
            os.chown(volume, 0, user["fsGroup"])
            volume.chmod(0o2775)
            self.options.append(f"--volume={volume}:{mount['mountPath']}")

    def start(self, *args):
        program, *command = self.container["command"]
        image, args = self.container["image"], args or self.container["args"]
        self.docker("run", "-d", "--name", self.name, *self.options, "--entrypoint", program, image, *command, *args)

    def log(self):
        done = self.docker("logs", self.name)
        return done.stdout + done.stderr

    def finish(self):
        """The exit code and the log."""
        result = int(self.docker("wait", self.name).stdout), self.log()
        self.remove()
        return result

    def run(self, *args):
        self.start(*args)
        return self.finish()

    def remove(self):
        self.docker("rm", "--force", self.name, check=False)
