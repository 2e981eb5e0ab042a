"""The hub's Kubernetes objects, and the Secrets that hold its key and the members' tokens."""

import base64
from collections.abc import Iterator, Mapping

from touchstone.core import hub
from touchstone.core.hub import tokens
from touchstone.deploy import hub_service
from touchstone.deploy.kubernetes import objects
from touchstone.deploy.kubernetes.objects import Data
from touchstone.fleet.names import hub_object_name, object_name
from touchstone.fleet.project.loader import Project


def hub_objects(project: Project, image: str, *, pull: bool) -> list[Data]:
    name = hub_object_name(project.name)
    labels = objects.hub_labels(name)
    policy = {
        "podSelector": {"matchLabels": labels},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"from": [{"podSelector": {"matchLabels": objects.MEMBERS}}], "ports": [objects.HUB_PORT]}],
        "egress": objects.public_egress(),
    }
    deployment = {
        "replicas": 1,
        # Two hubs would each grant the whole budget.
        "strategy": {"type": "Recreate"},
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": _pod(project, name, image, pull)},
    }
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}}
    kinds = (
        ("networking.k8s.io/v1", "NetworkPolicy", policy),
        ("v1", "PersistentVolumeClaim", claim),
        ("v1", "Service", {"selector": labels, "ports": [{"name": "http", **objects.HUB_PORT}]}),
        ("apps/v1", "Deployment", deployment),
    )
    return [
        {"apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": labels}, "spec": spec}
        for version, kind, spec in kinds
    ]


def _pod(project: Project, name: str, image: str, pull: bool) -> Data:
    container = {
        "name": "hub",
        **objects.confined_container(image, pull=pull),
        "command": hub_service.PROGRAM,
        "args": [argument.replace("$", "$$") for argument in hub_service.arguments(project)],
        "envFrom": [{"secretRef": {"name": name}}],
        "ports": [{"containerPort": hub.PORT}],
        "readinessProbe": {"httpGet": {"path": "/health", "port": hub.PORT}},
        "resources": {
            "requests": {"cpu": "50m", "memory": "128Mi"},
            "limits": {"cpu": "1", "memory": f"{hub_service.MEMORY_MIB}Mi"},
        },
        "volumeMounts": [{"name": "state", "mountPath": hub.STATE}, {"name": "tmp", "mountPath": "/tmp"}],
    }
    return objects.confined_pod(container, name)


def secret_objects(project: Project, own: Mapping[str, str]) -> Iterator[Data]:
    """`own` are the hub's variables."""
    yield _secret(hub_object_name(project.name), own)
    for member in project.members:
        token = tokens.member_token(own[hub.KEY_VARIABLE], member.slug)
        yield _secret(objects.token_secret(object_name(member.slug)), {hub.TOKEN_VARIABLE: token})


def _secret(name: str, values: Mapping[str, str]) -> Data:
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}
