#!/usr/bin/env bash
# Prints kvscope.yaml: the chart with its default values, and a namespace that admits it.
set -euo pipefail

cat <<'YAML'
# Generated from the chart by `make manifest`. Do not edit. Needs Kubernetes 1.30 or later.
# No registry holds the image: build and push it, and put its name in place of kvscope:devel (docs/deploy.md).
# This is access level 3, which could read anything on the node (docs/security.md).
apiVersion: v1
kind: Namespace
metadata:
  name: kvscope
  labels:
    pod-security.kubernetes.io/enforce: privileged
YAML
helm template kvscope "$(dirname "$0")/../helm/kvscope" --namespace kvscope --kube-version 1.30.0 |
  grep -Ev '^$|^# Source: |helm\.sh/chart: |app\.kubernetes\.io/managed-by: '
