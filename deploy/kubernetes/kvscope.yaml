# Generated from the chart by `make manifest`. Do not edit. Needs Kubernetes 1.30 or later.
# No registry holds the image: build and push it, and put its name in place of kvscope:devel (docs/deploy.md).
# This is access level 3, which could read anything on the node (docs/security.md).
apiVersion: v1
kind: Namespace
metadata:
  name: kvscope
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kvscope
  namespace: "kvscope"
  labels:
    app.kubernetes.io/name: "kvscope"
    app.kubernetes.io/instance: "kvscope"
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: kvscope
  namespace: "kvscope"
  labels:
    app.kubernetes.io/name: "kvscope"
    app.kubernetes.io/instance: "kvscope"
data:
  kvscope.yml: |
    {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "kvscope:kvscope"
  labels:
    app.kubernetes.io/name: "kvscope"
    app.kubernetes.io/instance: "kvscope"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "kvscope:kvscope"
  labels:
    app.kubernetes.io/name: "kvscope"
    app.kubernetes.io/instance: "kvscope"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "kvscope:kvscope"
subjects:
  - kind: ServiceAccount
    name: kvscope
    namespace: "kvscope"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kvscope
  namespace: "kvscope"
  labels:
    app.kubernetes.io/name: "kvscope"
    app.kubernetes.io/instance: "kvscope"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: "kvscope"
      app.kubernetes.io/instance: "kvscope"
      app.kubernetes.io/component: exporter
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/component: exporter
        app.kubernetes.io/instance: kvscope
        app.kubernetes.io/name: kvscope
      annotations:
        nvidia.cdi.k8s.io/container.kvscope: management.nvidia.com/gpu=all
        prometheus.io/port: "10942"
        prometheus.io/scheme: http
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: kvscope
      automountServiceAccountToken: true
      enableServiceLinks: false
      hostPID: true
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: nvidia.com/gpu.present
                operator: Exists
              - key: nvidia.com/gpu.present
                operator: NotIn
                values:
                - "false"
              - key: nvidia.com/gpu.deploy.client
                operator: NotIn
                values:
                - "false"
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.dcgm-exporter
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
            - matchExpressions:
              - key: feature.node.kubernetes.io/pci-10de.present
                operator: Exists
              - key: feature.node.kubernetes.io/pci-10de.present
                operator: NotIn
                values:
                - "false"
              - key: nvidia.com/gpu.deploy.client
                operator: NotIn
                values:
                - "false"
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.dcgm-exporter
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
            - matchExpressions:
              - key: feature.node.kubernetes.io/amd-gpu
                operator: Exists
              - key: feature.node.kubernetes.io/amd-gpu
                operator: NotIn
                values:
                - "false"
              - key: nvidia.com/gpu.deploy.client
                operator: NotIn
                values:
                - "false"
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.dcgm-exporter
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
            - matchExpressions:
              - key: cloud.google.com/gke-accelerator
                operator: Exists
              - key: cloud.google.com/gke-accelerator
                operator: NotIn
                values:
                - "false"
              - key: nvidia.com/gpu.deploy.client
                operator: NotIn
                values:
                - "false"
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.dcgm-exporter
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
            - matchExpressions:
              - key: k8s.amazonaws.com/accelerator
                operator: Exists
              - key: k8s.amazonaws.com/accelerator
                operator: NotIn
                values:
                - "false"
              - key: nvidia.com/gpu.deploy.client
                operator: NotIn
                values:
                - "false"
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.dcgm-exporter
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
            - matchExpressions:
              - key: eks.amazonaws.com/instance-gpu-manufacturer
                operator: Exists
              - key: eks.amazonaws.com/instance-gpu-manufacturer
                operator: NotIn
                values:
                - "false"
              - key: nvidia.com/gpu.deploy.client
                operator: NotIn
                values:
                - "false"
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.dcgm-exporter
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
            - matchExpressions:
              - key: karpenter.k8s.aws/instance-gpu-count
                operator: Exists
              - key: karpenter.k8s.aws/instance-gpu-count
                operator: NotIn
                values:
                - "false"
              - key: nvidia.com/gpu.deploy.client
                operator: NotIn
                values:
                - "false"
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.dcgm-exporter
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
            - matchExpressions:
              - key: kubernetes.azure.com/accelerator
                operator: Exists
              - key: kubernetes.azure.com/accelerator
                operator: NotIn
                values:
                - "false"
              - key: nvidia.com/gpu.deploy.client
                operator: NotIn
                values:
                - "false"
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.dcgm-exporter
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - key: nvidia.com/gpu
        operator: Exists
      - key: amd.com/gpu
        operator: Exists
      - effect: NoSchedule
        key: sku
        value: gpu
      - effect: NoSchedule
        key: kubernetes.azure.com/scalesetpriority
        value: spot
      - effect: NoSchedule
        key: kubernetes.io/arch
        value: arm64
      containers:
        - name: kvscope
          image: "kvscope:devel"
          imagePullPolicy: IfNotPresent
          args:
            - --web.listen-address=:10942
            - --config.file=/etc/kvscope/config/kvscope.yml
            - --interval=5s
            - --log.level=info
            - --path.sysfs=/host/sys
            - --path.varlog=/host/var/log
            - --no-collector.dcgm
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            - {name: GOMAXPROCS, value: "1"}
            - {name: NVIDIA_VISIBLE_DEVICES, value: "all"}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          ports:
            - {name: metrics, containerPort: 10942}
          readinessProbe:
            httpGet: {port: metrics, path: /-/ready, scheme: HTTP}
            timeoutSeconds: 5
            periodSeconds: 10
          livenessProbe:
            httpGet: {port: metrics, path: /-/healthy, scheme: HTTP}
            timeoutSeconds: 5
            periodSeconds: 30
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            capabilities:
              drop: [ALL]
              add:
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - BPF
                - PERFMON
            runAsUser: 0
            seLinuxOptions:
              type: spc_t
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - {name: config, mountPath: /etc/kvscope/config, readOnly: true}
            - {name: sys-class, mountPath: /host/sys/class, readOnly: true}
            - {name: sys-devices, mountPath: /host/sys/devices, readOnly: true}
            - {name: var-log-containers, mountPath: /host/var/log/containers, readOnly: true}
            - {name: var-log-pods, mountPath: /host/var/log/pods, readOnly: true}
      volumes:
        - name: config
          configMap: {name: kvscope}
        - name: sys-class
          hostPath: {path: "/sys/class", type: Directory}
        - name: sys-devices
          hostPath: {path: "/sys/devices", type: Directory}
        - name: var-log-containers
          hostPath: {path: "/var/log/containers", type: Directory}
        - name: var-log-pods
          hostPath: {path: "/var/log/pods", type: Directory}
