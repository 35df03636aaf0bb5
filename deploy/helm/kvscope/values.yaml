# No registry holds the image: build and push it, and name it here. See docs/deploy.md.
image:
  repository: kvscope
  # The chart's appVersion if empty. A digest wins over the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

access:
  # 1: no access to the node. Finds pods through the API, and reads their metrics pages.
  # 2: also logs, sysfs, GPUs and the workers' memory. Host PID, SYS_PTRACE and DAC_READ_SEARCH.
  # 3: also traces transfers. BPF and PERFMON too.
  # Levels 2 and 3 could read anything on the node: see docs/security.md.
  level: 3
  # Watch only the pods of these namespaces, with a Role in each in place of the ClusterRole.
  namespaces: []
  # The rest is for levels 2 and 3.
  # SYS_ADMIN, to trace on kernels before 6.10, and to reach engines that listen only on their loopback.
  sysAdmin: false
  # The runtimes' default profiles forbid reading a privileged engine, and the node's logs.
  appArmorProfile:
    type: Unconfined
  seLinuxOptions:
    type: spc_t
  # Where the node has the kubelet's `pods` and `containers` folders.
  logFolder: /var/log

gpu:
  enabled: true
  # The page of this node's dcgm-exporter, such as http://$(NODE_IP):9400/metrics. If empty, its pod is looked for.
  dcgmExporterURL: ""
  # The rest is for levels 2 and 3. The pod requests no GPU: NVIDIA's runtime, CDI or NRI brings the driver's library and devices.
  # With CDI mode, the device to inject, such as management.nvidia.com/gpu=all.
  visibleDevices: all
  # Lets NVML see MIG instances. NVIDIA's runtime allows it only with access.sysAdmin.
  mig: false
  # This node's DCGM host engine, such as the GPU Operator's nvidia-dcgm.gpu-operator:5555. It needs the image of `make image-dcgm`.
  dcgmAddress: ""
# If empty, the GPU Operator's, where Helm can see one. `helm template` cannot, so there set `nvidia`.
runtimeClassName: ""

# kvscope's config file: roles, pools, thresholds and mutes. A change restarts nothing.
config: {}
interval: 5s
logLevel: info
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

web:
  port: 10942
  # Shows request ids and log lines to every client, not only over loopback or behind authentication.
  showRequests: false
  tls:
    # A Secret with tls.crt and tls.key.
    secretName: ""
    # Demands a client certificate that is signed by that Secret's ca.crt.
    clientAuth: false
  # User names, each with the bcrypt hash of its password.
  basicAuthUsers: {}

# `auto` is true where the cluster has the Prometheus Operator's kinds. The monitor and the rules get the labels
# that the cluster's Prometheus selects, or where Helm cannot see one, `release: kube-prometheus-stack`.
podMonitor:
  enabled: auto
  labels: {}
  # At most 30s.
  interval: 15s
  scrapeTimeout: 10s
  # As in the operator's PodMetricsEndpoint.
  tlsConfig: {}
  basicAuth: {}
  relabelings: []
  metricRelabelings: []

# In place of the PodMonitor, with a headless Service. It takes the same keys.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s
  scrapeTimeout: 10s

prometheusRule:
  enabled: auto
  labels: {}
  # Added to every alert.
  alertLabels: {}
  # Names of alerts to leave out.
  disabled: []
  # The label that keeps clusters apart in one Prometheus.
  clusterLabel: cluster
  # Matchers that choose kvscope's targets, such as job="kvscope/kvscope".
  selector: ""
  # The share of a pool that a fault must harm to page.
  pageShare: 0.1
  # Grafana's address. Without it, an alert's link to its dashboard is only a path.
  grafanaURL: ""
  # Where a browser reaches a kvscope's /runbooks. Without it, the link works once the alert's port-forward runs.
  runbookURL: ""
  # Replaces any of those in files/rule-defaults.yaml, such as `for.stopped: 1m`.
  durations: {}
  # Fires the critical alert KVScopeTestPage until it is turned off again.
  testPage: false

# ConfigMaps for Grafana's sidecar. They follow prometheusRule's clusterLabel, selector and runbookURL.
dashboards:
  enabled: auto
  # The release's if empty.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: false
  # Who may reach kvscope's port. With none, nobody may.
  from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # With none, egress stays open. Otherwise allow the API server and the engines' HTTP ports.
  egress: []

# With an endpoint and a decode, `helm test` runs `kvscope verify`, which sends real requests.
verify:
  endpoint: ""
  decode: []
  prefill: []
  apiKeySecret:
    name: ""
    key: api-key
  extraArgs: []

rbac:
  create: true
serviceAccount:
  create: true
  name: ""
  annotations: {}

# No CPU limit: a throttled read of a worker's memory is more often torn.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 512Mi
# A node needs one of these labels, unless the list is empty, or nodeSelector or a required node affinity chooses others.
gpuNodeLabels:
  - nvidia.com/gpu.present # the GPU Operator
  - feature.node.kubernetes.io/pci-10de.present # Node Feature Discovery
  - feature.node.kubernetes.io/amd-gpu
  - cloud.google.com/gke-accelerator
  - k8s.amazonaws.com/accelerator # EKS node groups
  - eks.amazonaws.com/instance-gpu-manufacturer # EKS Auto Mode
  - karpenter.k8s.aws/instance-gpu-count
  - kubernetes.azure.com/accelerator
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
  - {key: amd.com/gpu, operator: Exists}
  - {key: sku, value: gpu, effect: NoSchedule}
  - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}
  # GKE's Grace nodes.
  - {key: kubernetes.io/arch, value: arm64, effect: NoSchedule}
# Connects to engines from the node's address, which NetworkPolicies let through. Levels 2 and 3.
hostNetwork: false
seccompProfile:
  type: RuntimeDefault
priorityClassName: ""
updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 10%
podLabels: {}
podAnnotations: {}
podSecurityContext: {}
commonLabels: {}
commonAnnotations: {}
nameOverride: ""
fullnameOverride: ""
