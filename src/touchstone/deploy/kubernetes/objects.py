"""One member's Kubernetes objects, as data: its NetworkPolicy, PersistentVolumeClaim and CronJob."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from touchstone.config.schema import Settings
from touchstone.core import container, hub
from touchstone.core.container import DEFAULT_INTERVAL_SECONDS
from touchstone.deploy.compose.supervisor import STOP_SECONDS
from touchstone.deploy.kubernetes import pod
from touchstone.deploy.rendering import forge_variables, server_urls
from touchstone.fleet.names import object_name
from touchstone.fleet.project.member import Member

_WAKE_MINUTES = DEFAULT_INTERVAL_SECONDS // 60
_HOUR = 3600
# Debian's `nobody`. Some toolchains refuse a user who has no entry in /etc/passwd.
_USER = 65534
Data = dict[str, object]
MEMBERS = {"app.kubernetes.io/name": "touchstone"}
HUB_PORT = {"protocol": "TCP", "port": hub.PORT}

_HTTP, _HTTPS, _DNS = 80, 443, 53
_FORBIDDEN = container.CLOSED_NETWORKS
_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
_KNOWN_PUBLIC = re.compile(r"(.+\.)?(github\.com|ghe\.com|gitlab\.com|anthropic\.com|openai\.com|googleapis\.com)")
_CLUSTER_SERVICE = re.compile(r"[a-z0-9.-]+\.([a-z0-9-]+)\.svc(?:\.cluster\.local)?")


def claim_name(member: Member) -> str:
    return member.volume or object_name(member.slug)


def token_secret(name: str) -> str:
    """The Secret with a member's token for the hub. No other name has a dot."""
    return f"{name}.hub"


def hub_labels(name: str) -> Data:
    return {"app.kubernetes.io/name": "touchstone-hub", "app.kubernetes.io/instance": name}


def member_objects(member: Member, image: str, hub_name: str, *, pull: bool) -> list[Data]:
    """The objects, with the NetworkPolicy first so that no pod ever starts without it."""
    name = object_name(member.slug)
    policy = {
        "podSelector": {"matchLabels": _labels(name)},
        "policyTypes": ["Ingress", "Egress"],
        "egress": [
            *_egress(member.settings),
            {"to": [{"podSelector": {"matchLabels": hub_labels(hub_name)}}], "ports": [HUB_PORT]},
        ],
    }
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
    kinds = (
        ("networking.k8s.io/v1", "NetworkPolicy", policy),
        ("v1", "PersistentVolumeClaim", claim),
        ("batch/v1", "CronJob", _cron_job(member, name, _container(member, image, hub_name, pull))),
    )
    return [
        {
            "apiVersion": version,
            "kind": kind,
            "metadata": {
                "name": claim_name(member) if spec is claim else name,
                "labels": _labels(name),
                "annotations": {"touchstone/repository": member.slug},
            },
            "spec": spec,
        }
        for version, kind, spec in kinds
    ]


def _labels(name: str) -> Data:
    return {**MEMBERS, "app.kubernetes.io/instance": name}


def _cron_job(member: Member, name: str, runner: Data) -> Data:
    first_minute = int(hashlib.sha256(member.slug.lower().encode()).hexdigest(), 16) % _WAKE_MINUTES
    return {
        "schedule": f"{first_minute}-59/{_WAKE_MINUTES} * * * *",
        "concurrencyPolicy": "Forbid",
        "startingDeadlineSeconds": DEFAULT_INTERVAL_SECONDS * 2 // 3,
        "successfulJobsHistoryLimit": 3,
        "failedJobsHistoryLimit": 3,
        "jobTemplate": {
            "metadata": {"labels": _labels(name)},
            "spec": {
                # The runner decides when to try again.
                "backoffLimit": 0,
                "activeDeadlineSeconds": _deadline(member.settings),
                "template": {
                    "metadata": {"labels": _labels(name)},
                    "spec": {"restartPolicy": "Never", **confined_pod(runner, claim_name(member))},
                },
            },
        },
    }


def _deadline(settings: Settings) -> int:
    """The seconds that a wake may take. Every loop may run, each with an audit, a review and an hour of gates."""
    return _HOUR + sum(2 * settings.engine_of(loop).timeout_seconds + _HOUR for loop in settings.loop)


def confined_pod(only_container: Data, claim: str) -> Data:
    return {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": STOP_SECONDS + 15,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "fsGroup": _USER,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [only_container],
        "volumes": [
            {"name": "state", "persistentVolumeClaim": {"claimName": claim}},
            {"name": "tmp", "emptyDir": {"sizeLimit": "512Mi"}},
        ],
    }


def confined_container(image: str, *, pull: bool) -> Data:
    return {
        "image": image,
        **({} if pull else {"imagePullPolicy": "Never"}),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _container(member: Member, image: str, hub_name: str, pull: bool) -> Data:
    name, variables = object_name(member.slug), forge_variables(member)
    variables[hub.URL_VARIABLE] = f"http://{hub_name}:{hub.PORT}"
    return {
        "name": "touchstone",
        **confined_container(image, pull=pull),
        # The image's entry point needs root.
        "command": ["/opt/touchstone/bin/python", "-P", "-m", "touchstone.backends.kubernetes_pod"],
        "args": [pod.WAKE],
        # Kubernetes expands "$(NAME)", which could name a secret.
        "env": [{"name": key, "value": value.replace("$", "$$")} for key, value in variables.items()],
        # Without its token, a member still looks after its pull requests, and says what is missing.
        "envFrom": [{"secretRef": {"name": name}}, {"secretRef": {"name": token_secret(name), "optional": True}}],
        "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"cpu": "1", "memory": "4Gi"}},
        "volumeMounts": [{"name": "state", "mountPath": container.STATE}, {"name": "tmp", "mountPath": "/tmp"}],
    }


def public_egress() -> list[Data]:
    """DNS, and HTTPS to public addresses."""
    dns: Data = {
        "to": [{**_namespace("kube-system"), "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}],
        "ports": [{"protocol": protocol, "port": _DNS} for protocol in ("UDP", "TCP")],
    }
    return [dns, _rule(_everywhere_but((*_FORBIDDEN, *_PRIVATE)), _HTTPS)]


def _egress(settings: Settings) -> list[Data]:
    """Where the pod may connect. A NetworkPolicy cannot name hosts, so these are addresses, ports and namespaces.

    Public HTTPS is always allowed, since the repository's own configuration may add gates that install dependencies.
    """
    rules = public_egress()
    for url in server_urls(settings):
        rules += [rule for rule in _rules_for(url) if rule not in rules]
    return rules


def forbidden_servers(settings: Settings) -> list[str]:
    addresses = {url: _address(_host(url)) for url in server_urls(settings)}
    return [url for url, found in addresses.items() if found and any(found in ip_network(each) for each in _FORBIDDEN)]


def _rules_for(url: str) -> Iterator[Data]:
    parts, host = urlsplit(url), _host(url)
    port = parts.port or (_HTTP if parts.scheme == "http" else _HTTPS)
    if address := _address(host):
        if not address.is_loopback:
            yield _rule([{"ipBlock": {"cidr": str(ip_network(address))}}], port)
    elif service := _CLUSTER_SERVICE.fullmatch(host):
        # A policy sees the port of the pod behind a Service, which the URL does not give.
        yield {"to": [_namespace(service[1])]}
    elif _KNOWN_PUBLIC.fullmatch(host):
        yield _rule(_everywhere_but((*_FORBIDDEN, *_PRIVATE)), port)
    elif host != "localhost":
        yield _rule(_everywhere_but(_FORBIDDEN), port)


def _host(url: str) -> str:
    return (urlsplit(url).hostname or "").rstrip(".")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return (address.ipv4_mapped if isinstance(address, IPv6Address) else None) or address


def _rule(peers: list[Data], port: int) -> Data:
    return {"to": peers, "ports": [{"protocol": "TCP", "port": port}]}


def _everywhere_but(ranges: Sequence[str]) -> list[Data]:
    return [
        {"ipBlock": {"cidr": whole, "except": [each for each in ranges if ip_network(each).version == version]}}
        for version, whole in ((4, "0.0.0.0/0"), (6, "::/0"))
    ]


def _namespace(name: str) -> Data:
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}
