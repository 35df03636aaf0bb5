{{/* What the access level and the other values make of kvscope's container. */}}

{{- define "kvscope.args" -}}
- --web.listen-address=:{{ int .Values.web.port }}
- --config.file=/etc/kvscope/config/kvscope.yml
- --interval={{ .Values.interval }}
- --log.level={{ .Values.logLevel }}
{{- range .Values.access.namespaces }}
- --kubernetes.namespace={{ . }}
{{- end }}
{{- if include "kvscope.hasWebConfig" . }}
- --web.config.file=/etc/kvscope/web/web.yml
{{- end }}
{{- if .Values.web.showRequests }}
- --web.show-requests
{{- end }}
{{- $onHost := include "kvscope.onHost" . }}
{{- if $onHost }}
- --path.sysfs=/host/sys
- --path.varlog=/host/var/log
{{- else }}
- --no-discover
{{- range list "connector" "logs" "sockets" "host" "rdma" }}
- --no-collector.{{ . }}
{{- end }}
{{- end }}
{{- if lt (int .Values.access.level) 3 }}
- --no-collector.ebpf
{{- end }}
{{- if not (include "kvscope.readsDriver" .) }}
- --no-collector.nvml
{{- end }}
{{- if not .Values.gpu.enabled }}
- --no-collector.dcgm.exporter
{{- else if .Values.gpu.dcgmExporterURL }}
- {{ printf "--collector.dcgm.exporter-url=%s" .Values.gpu.dcgmExporterURL | quote }}
{{- end }}
{{- if and .Values.gpu.enabled .Values.gpu.dcgmAddress $onHost }}
- {{ printf "--collector.dcgm.address=%s" .Values.gpu.dcgmAddress | quote }}
{{- else }}
- --no-collector.dcgm
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{- define "kvscope.env" -}}
- name: NODE_NAME
  valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
- name: NODE_IP
  valueFrom: {fieldRef: {fieldPath: status.hostIP}}
{{- /* Go's memory grows with the cores that it sees, and a GPU node has hundreds. */}}
{{- if not (has "GOMAXPROCS" (include "kvscope.extraEnvNames" . | splitList " ")) }}
- {name: GOMAXPROCS, value: "1"}
{{- end }}
{{- if include "kvscope.readsDriver" . }}
- {name: NVIDIA_VISIBLE_DEVICES, value: {{ quote .Values.gpu.visibleDevices }}}
- {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
{{- if .Values.gpu.mig }}
- {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
{{- end }}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "kvscope.extraEnvNames" }}{{ range .Values.extraEnv }}{{ .name }} {{ end }}{{ end }}

{{- define "kvscope.securityContext" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
seccompProfile:
  {{- toYaml .Values.seccompProfile | nindent 2 }}
capabilities:
  drop: [ALL]
{{- if include "kvscope.onHost" . }}
  add:
    - SYS_PTRACE
    - DAC_READ_SEARCH
    {{- if eq (int .Values.access.level) 3 }}
    - BPF
    - PERFMON
    {{- end }}
    {{- if .Values.access.sysAdmin }}
    - SYS_ADMIN
    {{- end }}
{{- /* Kubernetes gives added capabilities only to root. */}}
runAsUser: 0
{{- with .Values.access.seLinuxOptions }}
seLinuxOptions:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- if and .Values.access.appArmorProfile (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
appArmorProfile:
  {{- toYaml .Values.access.appArmorProfile | nindent 2 }}
{{- end }}
{{- else }}
{{- /* No runAsUser: the image has one, and OpenShift picks its own. */}}
runAsNonRoot: true
{{- end }}
{{- end }}

{{/* Takes the context and a path. The kubelet has no credentials, so behind authentication it only connects. */}}
{{- define "kvscope.probe" -}}
{{- $ := first . }}
{{- if include "kvscope.authenticates" $ -}}
tcpSocket: {port: metrics}
{{- else -}}
httpGet: {port: metrics, path: {{ last . }}, scheme: {{ include "kvscope.scheme" $ | upper }}}
{{- end }}
timeoutSeconds: 5
{{- end }}

{{/* By their path under /host. Not all of /sys: the cgroup and BPF mounts below it would stay writable. */}}
{{- define "kvscope.hostFolders" -}}
{{- if include "kvscope.onHost" . -}}
sys/class: /sys/class
sys/devices: /sys/devices
var/log/pods: {{ printf "%s/pods" .Values.access.logFolder | quote }}
var/log/containers: {{ printf "%s/containers" .Values.access.logFolder | quote }}
{{- end }}
{{- end }}
