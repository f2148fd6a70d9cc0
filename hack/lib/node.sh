# shellcheck shell=bash
# Starts and ends the node. Its first process is that of a PID namespace, so every pod and
# every mount goes when it does.

start_node() {
  local dir
  for dir in /var/lib/kubelet /var/lib/cni; do
    if [[ ! -d $dir ]]; then
      echo $dir >>"$STATE/created-mount-points"
      mkdir $dir
    fi
  done
  mkdir "$STATE/logs"
  # An empty environment keeps the user's proxy settings and home directory out of the node.
  setsid env -i "PATH=$PATH" "HOME=$STATE" "CI=${CI:-}" nsenter "--net=/run/netns/$CLUSTER" \
    unshare --pid --mount --uts --ipc --fork --kill-child --mount-proc \
    "$BASH" hack/lib/node-init.sh </dev/null >"$STATE/logs/node.log" 2>&1 &
  echo $! >"$STATE/pid"
  disown
  await 10 "the node to start; see $STATE/logs" node_is_running
}

node_pids() {
  if [[ -e /run/netns/$CLUSTER ]]; then ip netns pids "$CLUSTER"; fi
}

# After a reboot the recorded number may be a stranger's, so it counts only inside the node.
node_is_running() { [[ -e $STATE/pid ]] && grep -qxF "$(<"$STATE/pid")" <<<"$(node_pids)"; }

node_is_empty() { [[ -z $(node_pids) ]]; }

# await_node WHAT COMMAND... is await that gives up as soon as the node has stopped.
await_node() {
  local what=$1
  shift
  await 120 "$what (logs are in $STATE/logs)" succeeds_or_node_stopped "$@"
  node_is_running || die "the node stopped: $(tail -n 15 "$STATE/logs/node.log")"
}

succeeds_or_node_stopped() { "$@" || ! node_is_running; }

stop_node() {
  if node_is_running; then
    kill -KILL "$(<"$STATE/pid")"
    await 60 "the node's processes to end" node_is_empty
  fi
  if [[ -e $STATE/created-mount-points ]]; then
    xargs rmdir --ignore-fail-on-non-empty <"$STATE/created-mount-points" || true
  fi
}
