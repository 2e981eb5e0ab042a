"""What the hub, its members and its operator agree on. The supervisor imports this module, so it imports nothing."""

URL_VARIABLE = "TOUCHSTONE_HUB_URL"
TOKEN_VARIABLE = "TOUCHSTONE_HUB_TOKEN"
KEY_VARIABLE = "TOUCHSTONE_HUB_KEY"
NOTIFY_VARIABLE = "TOUCHSTONE_NOTIFY"
# images/firewall.nft closes this port to the repository's code.
PORT = 8766
WAKE_PATH = "/member/wake"
CAMPAIGN_PATH, STEP_PATH, RETIRE_PATH = "/operator/campaign", "/operator/campaign-step", "/operator/retire"
STEERING_PATHS = (CAMPAIGN_PATH, STEP_PATH, RETIRE_PATH)
"""These take only the campaigns' token."""
STATE = "/hub"
OPERATOR_FILE = "operator-header"
"""In the hub's state folder. Whoever may run a command in its container asks the hub with this header."""
