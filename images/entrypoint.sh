#!/bin/sh
# Fences in the roles' network, gives up the means to undo that, and starts the command.
set -eu

refuse() {
  echo "touchstone: $1, so nothing was started. The container must start as root with the capabilities" \
    "that 'touchstone sync --compose' grants, on a kernel with nftables." >&2
  exit 78
}

nft --file /etc/touchstone/firewall.nft || refuse "the network rules could not be loaded"

restricted="setpriv --bounding-set -net_admin,-setpcap --inh-caps -all --"
$restricted sh -c '! nft list tables >/dev/null 2>&1' || refuse "NET_ADMIN could not be dropped"
exec $restricted "$@"
