# Sourced by each shim. Takes the shims off PATH, so that the real program runs and its tests do not see them.
_path=:$PATH:
case $_path in *":${0%/*}:"*) _path=${_path%%":${0%/*}:"*}:${_path#*":${0%/*}:"} ;; esac
_path=${_path#:}
PATH=${_path%:}
_hooks=${0%/*/*}
[ -n "$TOUCHSTONE_REPORTS" ] || exec "${0##*/}" "$@"
_logs=$TOUCHSTONE_REPORTS/${0##*/}-$$
_count=0
_code=0

# Runs a command with its output in a new log. A log starts with the current folder, and ends with the exit code.
logged() {
  _count=$((_count + 1))
  _log=$_logs-$_count.log
  pwd -P >"$_log"
  "$@" >>"$_log" 2>&1
  _last=$?
  [ $_last = 0 ] || _code=$_last
  sed 1d "$_log"
  printf '\nexit %s\n' $_last >>"$_log"
}
