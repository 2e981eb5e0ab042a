"""Names for Docker and Kubernetes. Each depends on one slug alone, so that adding a member never renames another."""

import hashlib
import re
import unicodedata
from functools import cache
from pathlib import Path

FLEET_LABEL, MEMBER_LABEL, HUB_LABEL = "touchstone.fleet", "touchstone.member", "touchstone.hub"
PROJECT_FILE, COMPOSE_FILE = Path("touchstone-project.toml"), Path("compose.yaml")
SECRETS_FOLDER = "secrets"
# With "touchstone-" in front, a name still fits a DNS label.
_LONGEST = 52
_DIGEST_LENGTH = 12
# Such a slug's name is unique: its first hyphen replaces the slash, and only names with a digest contain "--".
_PLAIN_SLUG = re.compile(r"[a-z0-9]+/[a-z0-9]+(?:[.-][a-z0-9]+)*")
_PLAIN_NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")


@cache
def service_name(slug: str) -> str:
    """The member's Compose service. Case is ignored, as forges ignore it in a slug."""
    slug = slug.lower()
    return slug.replace("/", "-") if _PLAIN_SLUG.fullmatch(slug) and len(slug) <= _LONGEST else _with_digest(slug, slug)


def container_name(slug: str) -> str:
    return f"touchstone-{service_name(slug)}"


def object_name(slug: str) -> str:
    """The name of the member's Kubernetes objects. It fits a CronJob's limit, and has no dot, for host names."""
    name = container_name(slug)
    if len(name) <= _LONGEST and "." not in name:
        return name
    return _with_digest(f"touchstone {slug}", slug.lower())


def hub_object_name(fleet: str) -> str:
    """The name of the hub's objects. It differs for each fleet, and no member's name starts with `hub-`."""
    name = normalized(fleet)
    is_plain = _PLAIN_NAME.fullmatch(name) and len(f"hub-{name}") <= _LONGEST
    return f"hub-{name}" if is_plain else _with_digest(f"hub {name}", name)


def volume_name(slug: str) -> str:
    return f"touchstone-state-{service_name(slug)}"


def normalized(name: str) -> str:
    """The name in NFC, so that it is the same however an editor encodes its accents."""
    return unicodedata.normalize("NFC", name)


def compose_project_name(name: str) -> str:
    is_plain = _PLAIN_NAME.fullmatch(name) and len(name) <= _LONGEST
    return f"touchstone-{name if is_plain else _with_digest(name, name)}"


def _with_digest(text: str, identity: str) -> str:
    """The words of `text`, cut to fit, and a digest of `identity` that keeps the name unique."""
    digest = hashlib.sha256(identity.encode()).hexdigest()[:_DIGEST_LENGTH]
    words = "-".join(re.findall("[a-z0-9]+", text.lower()))
    return f"{words[: _LONGEST - _DIGEST_LENGTH - 2].rstrip('-') or 'x'}--{digest}"


def secret_file(service: str) -> str:
    return f"{SECRETS_FOLDER}/{service}.env"
