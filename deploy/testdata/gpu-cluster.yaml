# What the GPU Operator in CDI mode, and kube-prometheus-stack as the release own-stack, leave in a cluster.
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata: {name: cluster-policy}
spec: {cdi: {enabled: true}}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: nvidia}
handler: nvidia
---
apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata: {name: own-stack, namespace: default}
spec:
  podMonitorSelector: {matchLabels: {release: own-stack}}
  ruleSelector: {matchLabels: {release: own-stack}}
---
apiVersion: v1
kind: Node
metadata: {name: cpu-1, labels: {kubernetes.io/os: linux}}
