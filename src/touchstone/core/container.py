"""What the image, the Compose file and the runner agree on."""

import os

from touchstone.core.hub import URL_VARIABLE

STATE = "/state"
LOCK_FILE = "runner.lock"
SETBACKS_FILE = "wake-setbacks.json"
IDLE_FILE = "forge-cache/idle.json"
# Only the runner may enter /runner, which keeps a checkout's untracked files from the agent.
CHECKOUT = "/runner/repository"
LOCAL_ORIGIN = "/runner/origin.git"
LOCAL_HARNESS = "/runner/harness.git"

# Closed to installers: link-local ranges, then the clouds' metadata services that lie outside them.
CLOSED_NETWORKS = ("169.254.0.0/16", "fe80::/10", "fd00:ec2::254/128", "100.100.100.200/32", "168.63.129.16/32")

BASE_VARIABLE, DEFAULT_BASE = "TOUCHSTONE_BASE_IMAGE", "debian:trixie-slim"

# Set by the image.
MARKER_VARIABLE = "TOUCHSTONE_CONTAINER"
INTERVAL_VARIABLE = "TOUCHSTONE_CONTAINER_INTERVAL_SECONDS"
DEFAULT_INTERVAL_SECONDS = 900
# Set by the workflow of GitHub Actions.
ACTIONS_FOLDER_VARIABLE = "TOUCHSTONE_HOSTED_FOLDER"

# Set for each member: the `[forge]` keys that find the default branch, where the configuration is.
FORGE_VARIABLES = {
    "provider": "TOUCHSTONE_FORGE_PROVIDER",
    "slug": "TOUCHSTONE_FORGE_SLUG",
    "url": "TOUCHSTONE_FORGE_URL",
    "default_branch": "TOUCHSTONE_FORGE_DEFAULT_BRANCH",
}


def in_container() -> bool:
    return bool(os.environ.get(MARKER_VARIABLE))


def hub_url() -> str:
    """The address of the fleet's hub; empty for a repository that has none."""
    return os.environ.get(URL_VARIABLE, "").strip().strip("'\"")
