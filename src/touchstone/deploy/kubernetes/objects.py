"""One member's Kubernetes objects, as data."""

import hashlib
import re

from touchstone.config.schema import Settings
from touchstone.core import container
from touchstone.deploy.compose.services import forge_variables
from touchstone.deploy.compose.supervisor import DEFAULT_INTERVAL_SECONDS, STOP_SECONDS
from touchstone.deploy.kubernetes import pod
from touchstone.deploy.kubernetes.network import Data, egress
from touchstone.fleet.names import container_name
from touchstone.fleet.project.member import Member

# A CronJob's limit, which leaves room for the suffix of its Jobs.
_LONGEST_NAME = 52
_DIGEST_LENGTH = 12
_WAKE_MINUTES = DEFAULT_INTERVAL_SECONDS // 60
_HOUR = 3600
# Debian's `nobody`. Some toolchains refuse a user who has no entry in /etc/passwd.
_USER = 65534


def object_name(slug: str) -> str:
    """From the slug alone, so that adding a member renames none. A dot would spoil the pod's host name."""
    name = container_name(slug)
    if len(name) <= _LONGEST_NAME and "." not in name:
        return name
    words = "-".join(re.findall("[a-z0-9]+", f"touchstone {slug.lower()}"))
    return f"{words[: _LONGEST_NAME - _DIGEST_LENGTH - 2].rstrip('-')}--{_digest(slug)[:_DIGEST_LENGTH]}"


def claim_name(member: Member) -> str:
    return member.volume or object_name(member.slug)


def member_objects(member: Member, image: str, *, pull: bool) -> list[Data]:
    """The policy comes first, so that no pod ever starts without it."""
    name = object_name(member.slug)
    policy = {
        "podSelector": {"matchLabels": _labels(name)},
        "policyTypes": ["Ingress", "Egress"],
        "egress": egress(member.settings),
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


def _digest(slug: str) -> str:
    return hashlib.sha256(slug.lower().encode()).hexdigest()


def _labels(name: str) -> Data:
    return {"app.kubernetes.io/name": "touchstone", "app.kubernetes.io/instance": name}


def _cron_job(member: Member, name: str, runner: Data) -> Data:
    first_minute = int(_digest(member.slug), 16) % _WAKE_MINUTES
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
    """Every loop may run in one wake: an audit, a review, and an hour for its installs and gates."""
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
