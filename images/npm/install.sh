#!/bin/sh
# Installs one agent CLI from its lockfile, as PREFIX/bin/NAME. It needs Node 20 or newer and npm on PATH.
#
#   sh install.sh NAME PREFIX
set -eu
name=$1 prefix=$2
locked=$(cd "$(dirname "$0")/$name" && pwd)
folder=$prefix/agents/$name

mkdir -p "$folder" "$prefix/bin"
cd "$folder"
cp "$locked/package.json" "$locked/package-lock.json" .
install() { npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel error "$@"; }

case $name in
  opencode)
    # Each processor has an optional package, and npm takes the one that fits.
    install --include optional
    program=$(echo "$folder"/node_modules/opencode-linux-*/bin/opencode)
    ;;
  gemini)
    # Its optional packages serve a keychain and an interactive terminal.
    install --omit optional
    program=$folder/node_modules/@google/gemini-cli/bundle/gemini.js
    # Touchstone starts it with this Node, whichever one a repository uses.
    ln -sf "$(node -p process.execPath)" node
    ;;
esac
[ -x "$program" ] || { echo "npm did not install $name for this machine" >&2; exit 1; }
ln -sf "$program" "$prefix/bin/$name"
