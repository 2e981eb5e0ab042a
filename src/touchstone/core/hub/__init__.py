"""What the hub, its members and its operator agree on. The supervisor imports this module, so it imports nothing."""

URL_VARIABLE = "TOUCHSTONE_HUB_URL"
TOKEN_VARIABLE = "TOUCHSTONE_HUB_TOKEN"
KEY_VARIABLE = "TOUCHSTONE_HUB_KEY"
NOTIFY_VARIABLE = "TOUCHSTONE_NOTIFY"
# images/firewall.nft closes this port to the repository's code.
PORT = 8766
WAKE_PATH = "/member/wake"
STATE = "/hub"
OPERATOR_FILE = "operator-header"
"""In the hub's state folder. Whoever may run a command in its container reads the fleet with this header."""
