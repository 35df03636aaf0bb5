#!/usr/bin/env bash
# Installs Helm, etcd and Kubernetes from conda-forge, and the Prometheus Operator's schemas, once,
# and prints the programs' folder.
set -euo pipefail

# Another Helm may lay the plain manifest out differently.
kubernetes=1.34.3 helm=4.2.0
operator=github.com/prometheus-operator/prometheus-operator@v0.85.0
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/kvscope/kubernetes-$kubernetes-helm-$helm
if [[ ! -x $prefix/bin/helm ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "Install micromamba (https://mamba.readthedocs.io), or put Helm $helm, etcd and Kubernetes $kubernetes in $prefix/bin." >&2
    exit 1
  fi
  micromamba create -y -q -p "$prefix" -c conda-forge etcd "kubernetes-helm=$helm" \
    "kubernetes-server=$kubernetes" "kubernetes-node=$kubernetes" "kubernetes-client=$kubernetes" >&2
fi
if [[ ! -f $prefix/crds/monitoring.coreos.com_prometheuses.yaml ]]; then
  cd /
  go mod download "$operator"
  crds=$(go list -m -f '{{.Dir}}' "$operator")/example/prometheus-operator-crd
  install -D -m 644 -t "$prefix/crds" "$crds"/*_{podmonitors,servicemonitors,prometheusrules,prometheuses}.yaml
fi
echo "$prefix/bin"
