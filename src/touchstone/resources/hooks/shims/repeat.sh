# Starts a Go test binary once for each time. With -count, a repeat would see the state that the last one left.
read -r _times <"${0%/*/*}/times"
_code=0
while [ "$_times" -gt 0 ]; do
  "$@" || _code=$?
  _times=$((_times - 1))
done
exit $_code
