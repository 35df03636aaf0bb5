#!/usr/bin/env bash
# Usage: enter.sh COMMAND…
# Makes the new namespaces of run.sh into a node that cannot change the machine, and runs a command there.
set -euo pipefail

if (($$ != 1)) || [[ $(ip -o link show up) ]] || grep -qv ':/$' /proc/self/cgroup; then
  echo "This mounts over system folders. Only run.sh may start it." >&2
  exit 1
fi
hostname node-1

# Mounted anew, each hierarchy has our own cgroup as its root.
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
while IFS=: read -r _ controllers _; do
  case $controllers in
  '') mount --mkdir -t cgroup2 cgroup /sys/fs/cgroup/unified ;;
  name=*) mount --mkdir -t cgroup -o "none,$controllers" cgroup "/sys/fs/cgroup/${controllers#name=}" ;;
  *) mount --mkdir -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/$controllers" ;;
  esac
done </proc/self/cgroup

for folder in /var/lib /var/log; do
  mkdir -p "$KVSCOPE_NODE$folder"
  mount --bind "$KVSCOPE_NODE$folder" "$folder"
done
mount -t tmpfs tmpfs /run

# The kubelet would write these for the whole machine. It is shown the values that it wants instead.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" >"$file"
  mount --bind -o ro "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

# With the first service address as the node's, pods reach the API server without a proxy.
ip link set lo up
ip link add eth0 up type bridge
ip address add 10.96.0.1/24 dev eth0

# Not exec: this shell is process 1, and reaps the containers' orphans.
"$@" &
wait $!
