#!/usr/bin/env bash
# Usage: cgroup.sh COMMAND…
# Runs a command in a cgroup of its own below the current one, in every hierarchy. Afterwards it ends what is left there.
set -euo pipefail

own=()
members() { find "${own[@]}" -name cgroup.procs -exec cat {} + | sort -u; }
remove() {
  ((${#own[@]})) || return 0
  for _ in {1..100}; do
    [[ $(members) ]] || break
    members | xargs -r kill -KILL 2>/dev/null || true
    sleep 0.3
  done
  find "${own[@]}" -depth -type d -delete
}
trap remove EXIT
trap 'exit 130' INT TERM

if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
  echo "The test node needs a machine with cgroup v1, or the hybrid layout." >&2
  exit 1
fi
while IFS=: read -r _ controllers path; do
  hierarchy=${controllers#name=}
  parent=/sys/fs/cgroup/${hierarchy:-unified}${path%/}
  [[ -d $parent ]] || continue
  mkdir "$parent/kvscope-node-$$"
  own+=("$parent/kvscope-node-$$")
  # A new cpuset has no CPUs, and so takes no process.
  if [[ $hierarchy == cpuset ]]; then
    for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" >"${own[-1]}/$file"; done
  fi
done </proc/self/cgroup

# In the background, so that a signal is handled at once.
(
  for folder in "${own[@]}"; do echo "$BASHPID" >"$folder/cgroup.procs"; done
  exec "$@"
) &
wait $!
