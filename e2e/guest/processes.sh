# shellcheck shell=bash
# Background processes that end with the script. The caller sets $logs to a directory.

declare -A started=()

free_port() {
  python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# start NAME COMMAND...: the kernel ends the command even if this script is killed outright.
start() {
  local name=$1
  shift
  setpriv --pdeathsig KILL "$@" &>"${logs:?}/$name.log" </dev/null &
  started[$name]=$!
}

stop_all() {
  disown -a
  ((${#started[@]} == 0)) || kill -KILL "${started[@]}" 2>/dev/null || true
}

# await WHAT SECONDS COMMAND...: retries the command, and gives up early if a process has died.
await() {
  local what=$1 deadline=$((SECONDS + $2)) name
  shift 2
  until "$@" &>"$logs/await.log"; do
    for name in "${!started[@]}"; do
      if ! kill -0 "${started[$name]}" 2>/dev/null; then
        echo "$name stopped while waiting for $what; $logs/$name.log ends with:" >&2
        tail -n 20 "$logs/$name.log" >&2
        return 1
      fi
    done
    if ((SECONDS > deadline)); then
      echo "timed out waiting for $what: $(tail -n 3 "$logs/await.log"); logs are in $logs" >&2
      return 1
    fi
    sleep 2
  done
  echo "[${SECONDS}s] $what" >&2
}
