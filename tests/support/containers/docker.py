"""Real containers: the image, fleets under Compose, and model endpoints that a container can reach.

`.ci/services start` prints the variables that name the engine. Without them these fixtures skip.
"""

import ipaddress
import json
import os
import ssl
import subprocess
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.agents.scripted_model import ScriptedModel
from tests.support.waiting import wait_until
from touchstone.deploy.images.image import NAME, Image
from touchstone.fleet.names import service_name

REQUIRED = ("DOCKER_HOST", "TOUCHSTONE_BASE_IMAGE")
PASSED_ON = (*REQUIRED, "PATH", "HOME", "DOCKER_CONFIG", "TOUCHSTONE_BUILD_NETWORK")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes every container test, so that an image is built once."""
    for item in items:
        if "docker" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("docker"))


class Docker:
    def __init__(self):
        self.env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        self.images = set()

    def __call__(self, *args, cwd=None, env=None, check=True):
        done = subprocess.run(
            ["docker", *map(str, args)],
            cwd=cwd,
            env={**self.env, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=1200,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def inspect(self, name):
        return json.loads(self("inspect", name).stdout)[0]

    @property
    def bridge_address(self):
        """Where a server that a test starts can be reached from containers, and from here."""
        (settings, *_) = self.inspect("bridge")["IPAM"]["Config"]
        return settings.get("Gateway") or str(ipaddress.ip_network(settings["Subnet"])[1])


@pytest.fixture(scope="session")
def docker():
    if not all(os.environ.get(name) for name in REQUIRED):
        pytest.skip('no Docker engine is named; as root, run: eval "$(bash .ci/services start)"')
    engine = Docker()
    yield engine
    for name in engine.images:
        # The parent layers stay, as the next build's cache.
        engine("image", "rm", "--no-prune", name, check=False)


@pytest.fixture(scope="session")
def image(docker, tmp_path_factory):
    """The name of the image, built with no agent CLI."""
    folder, wanted = tmp_path_factory.mktemp("image"), Image.of_installed_package([])
    wanted.write(folder)
    name = f"{NAME}:{wanted.tag}"
    docker(
        *("build", "--tag", name, "--network", docker.env.get("TOUCHSTONE_BUILD_NETWORK", "default")),
        *("--build-arg", f"BASE_IMAGE={docker.env['TOUCHSTONE_BASE_IMAGE']}", folder / wanted.context),
    )
    docker.images.add(name)
    return name


def write_certificate(folder, address):
    """A certificate for `address` that is its own authority, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Touchstone tests")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))]), False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "test.crt").write_bytes(certificate.public_bytes(pem))
    (folder / "test.key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return folder / "test.crt", folder / "test.key"


class ComposeFleet:
    """An operator's folder. A slug names a container, so it must be unique: `name` serves as an owner."""

    def __init__(self, folder, docker, touchstone, cleanup):
        self.folder, self.docker, self.touchstone, self._cleanup = folder, docker, touchstone, cleanup
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.variables = {"TOUCHSTONE_CONTAINER_INTERVAL_SECONDS": "60"}
        self._certificate, self._key = write_certificate(folder.parent, docker.bridge_address)

    def container(self, slug):
        return f"touchstone-{service_name(slug)}"

    def model(self, steps, token):
        """A scripted model over https. Members trust it once `override` has named them."""
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._certificate, self._key)
        return self._cleanup.enter_context(ScriptedModel(steps, token, self.docker.bridge_address, tls))

    def write_project(self, tables):
        text = f'version = 1\nname = "{self.name}"\n{tables}'
        (self.folder / "touchstone-project.toml").write_text(text)

    def sync(self, *args, env=None, expect=0):
        return self.touchstone("sync", *args, cwd=self.folder, env=env, expect=expect)

    def secret_file(self, slug):
        return self.folder / "secrets" / f"{service_name(slug)}.env"

    def fill_secrets(self, slug, **values):
        file = self.secret_file(slug)
        text = file.read_text()
        for name, value in values.items():
            assert f"\n{name}=\n" in text
            text = text.replace(f"\n{name}=\n", f"\n{name}={value}\n")
        file.write_text(text)

    def override(self, slugs, **environment):
        """Write a compose.override.yaml that trusts the test's certificate, and adds variables."""
        added = {
            "volumes": [f"{self._certificate}:/runner/test.crt:ro"],
            "environment": {"SSL_CERT_FILE": "/runner/test.crt", **environment},
        }
        services = {service_name(slug): added for slug in slugs}
        (self.folder / "compose.override.yaml").write_text(yaml.safe_dump({"services": services}))

    def compose(self, *args, check=True):
        return self.docker("compose", *args, cwd=self.folder, env=self.variables, check=check)

    def remove_afterwards(self):
        self._cleanup.callback(self.compose, "down", "--volumes", "--timeout", "5", check=False)
        self.docker.images |= set(self.compose("config", "--images").stdout.split())

    def up(self, *args, check=True):
        self.remove_afterwards()
        return self.compose("up", "--detach", *args, check=check)

    def exec(self, slug, *argv, user="0", check=True):
        return self.compose("exec", "-T", "--user", user, service_name(slug), *argv, check=check)

    def status(self, slug):
        return json.loads(self.exec(slug, "touchstone", "status", "--json").stdout)

    def health(self, slug):
        """Run the health check now, as the Compose file declares it."""
        _, *argv = self.docker.inspect(self.container(slug))["Config"]["Healthcheck"]["Test"]
        return self.exec(slug, *argv, check=False)

    def logs(self, slug):
        done = self.docker("logs", self.container(slug))
        return done.stdout + done.stderr

    def wait_for_wake(self, slug, **patience):
        """The member's log, once its present container has finished a wake that did not wait for the fleet."""

        def has_woken():
            *wakes, _ = self.logs(slug).split("Z wake ")
            return any("(fleet-busy)" not in wake and ": due; " not in wake for wake in wakes)

        wait_until(has_woken, lambda: self.logs(slug) + self.compose("logs", "hub").stdout, **patience)
        return self.logs(slug)


@pytest.fixture
def compose_fleet(docker, touchstone, tmp_path):
    (tmp_path / "fleet").mkdir()
    with ExitStack() as cleanup:
        yield ComposeFleet(tmp_path / "fleet", docker, touchstone, cleanup)
