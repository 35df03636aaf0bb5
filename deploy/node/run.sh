#!/usr/bin/env bash
# Usage: run.sh [LEVEL…]
# Builds the image, starts a throw-away one-node Kubernetes, and tests the chart on it at each access level. Needs root.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
export VERSION=${VERSION:-devel} KVSCOPE_LEVELS=${*:-1 3}

if ((EUID != 0)); then
  echo "The node needs root." >&2
  exit 1
fi
for program in buildah containerd ctr debootstrap etcd g++ helm ip kube-apiserver kube-controller-manager kube-scheduler \
  kubectl kubelet prometheus runc /usr/lib/cni/bridge; do
  if ! command -v "$program" >/dev/null; then
    echo "$program is missing: docs/contributing.md lists the packages." >&2
    exit 1
  fi
done

KVSCOPE_NODE=$(mktemp -d -t kvscope-node.XXXXXX)
export KVSCOPE_NODE
trap 'rm -rf --one-file-system "$KVSCOPE_NODE"' EXIT

# debootstrap and buildah mount things, which end with the namespace.
unshare --mount "$here/images.sh" "$KVSCOPE_NODE"
cd "$here/.."
go test -c -o "$KVSCOPE_NODE/test" .
"$here/cgroup.sh" unshare --mount --net --uts --ipc --cgroup --pid --fork --kill-child --mount-proc \
  "$here/enter.sh" "$KVSCOPE_NODE/test" -test.v -test.timeout 20m -test.run '^TestNode$'
