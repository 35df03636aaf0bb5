# For `helm template`, which sees no cluster.
# kube-prometheus-stack ignores monitors and rules unless `release` is the name of its own Helm release.
podMonitor:
  enabled: true
  labels:
    release: kube-prometheus-stack
prometheusRule:
  enabled: true
  labels:
    release: kube-prometheus-stack
dashboards:
  enabled: true
