"""One member's Kubernetes objects, as data: its NetworkPolicy, PersistentVolumeClaim and CronJob."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from touchstone.config.schema import Settings
from touchstone.core import container
from touchstone.deploy.compose.supervisor import DEFAULT_INTERVAL_SECONDS, STOP_SECONDS
from touchstone.deploy.kubernetes import pod
from touchstone.deploy.rendering import forge_variables, server_urls
from touchstone.fleet.names import container_name, name_with_digest
from touchstone.fleet.project.member import Member

# A CronJob's limit, which leaves room for the suffix of its Jobs.
_LONGEST_NAME = 52
_WAKE_MINUTES = DEFAULT_INTERVAL_SECONDS // 60
_HOUR = 3600
# Debian's `nobody`. Some toolchains refuse a user who has no entry in /etc/passwd.
_USER = 65534
Data = dict[str, object]

_HTTP, _HTTPS, _DNS = 80, 443, 53
_FORBIDDEN = container.CLOSED_NETWORKS
_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
_KNOWN_PUBLIC = re.compile(r"(.+\.)?(github\.com|ghe\.com|anthropic\.com|openai\.com)")
_CLUSTER_SERVICE = re.compile(r"[a-z0-9.-]+\.([a-z0-9-]+)\.svc(?:\.cluster\.local)?")


def object_name(slug: str) -> str:
    """Depends only on the slug, so adding a member renames no other. It has no dot, as it is part of a host name."""
    name = container_name(slug)
    if len(name) <= _LONGEST_NAME and "." not in name:
        return name
    return name_with_digest(f"touchstone {slug}", slug.lower())


def claim_name(member: Member) -> str:
    return member.volume or object_name(member.slug)


def member_objects(member: Member, image: str, *, pull: bool) -> list[Data]:
    """The objects, with the NetworkPolicy first so that no pod ever starts without it."""
    name = object_name(member.slug)
    policy = {
        "podSelector": {"matchLabels": _labels(name)},
        "policyTypes": ["Ingress", "Egress"],
        "egress": _egress(member.settings),
    }
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
    kinds = (
        ("networking.k8s.io/v1", "NetworkPolicy", policy),
        ("v1", "PersistentVolumeClaim", claim),
        ("batch/v1", "CronJob", _cron_job(member, name, _container(member, name, image, pull))),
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
    return {"app.kubernetes.io/name": "touchstone", "app.kubernetes.io/instance": name}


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
                "template": {"metadata": {"labels": _labels(name)}, "spec": _pod(member, name, runner)},
            },
        },
    }


def _deadline(settings: Settings) -> int:
    """The seconds that a wake may take. Every loop may run, each with an audit, a review and an hour of gates."""
    return _HOUR + sum(2 * settings.engine_of(loop).timeout_seconds + _HOUR for loop in settings.loop)


def _pod(member: Member, name: str, runner: Data) -> Data:
    return {
        "restartPolicy": "Never",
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
        "containers": [runner],
        "volumes": [
            {"name": "state", "persistentVolumeClaim": {"claimName": claim_name(member)}},
            {"name": "tmp", "emptyDir": {"sizeLimit": "512Mi"}},
        ],
    }


def _container(member: Member, name: str, image: str, pull: bool) -> Data:
    return {
        "name": "touchstone",
        "image": image,
        **({} if pull else {"imagePullPolicy": "Never"}),
        # The image's entry point needs root.
        "command": ["/opt/touchstone/bin/python", "-P", "-m", "touchstone.backends.kubernetes_pod"],
        "args": [pod.WAKE],
        # Kubernetes expands "$(NAME)", which could name a secret.
        "env": [{"name": key, "value": value.replace("$", "$$")} for key, value in forge_variables(member).items()],
        "envFrom": [{"secretRef": {"name": name}}],
        "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"cpu": "1", "memory": "4Gi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "state", "mountPath": container.STATE}, {"name": "tmp", "mountPath": "/tmp"}],
    }


def _egress(settings: Settings) -> list[Data]:
    """Where the pod may connect. A NetworkPolicy cannot name hosts, so these are addresses, ports and namespaces.

    Public HTTPS is always allowed, since the repository's own configuration may add gates that install dependencies.
    """
    names: Data = {
        "to": [{**_namespace("kube-system"), "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}],
        "ports": [{"protocol": protocol, "port": _DNS} for protocol in ("UDP", "TCP")],
    }
    rules = [names, _rule(_everywhere_but((*_FORBIDDEN, *_PRIVATE)), _HTTPS)]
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
