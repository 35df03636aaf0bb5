{{/* Where kvscope runs, and how it reaches the driver there. */}}

{{/* The labels of which a node needs one, as JSON. There are none where the values choose the nodes in another way. */}}
{{- define "kvscope.gpuNodeLabels" -}}
{{- $ownTerms := dig "nodeAffinity" "requiredDuringSchedulingIgnoredDuringExecution" "nodeSelectorTerms" list (.Values.affinity | default dict) }}
{{- $ownSelector := omit (.Values.nodeSelector | default dict) "kubernetes.io/os" "kubernetes.io/arch" }}
{{- ternary (.Values.gpuNodeLabels | default list) list (and (empty $ownTerms) (empty $ownSelector)) | toJson }}
{{- end }}

{{/*
Before it unloads the driver, the GPU Operator pauses these labels, and the DaemonSet's controller then removes the pod.
gpu.deploy.client is made for this since v26.7; older operators pause the other. NotIn also fits a node that has neither.
*/}}
{{- define "kvscope.notPaused" -}}
- {key: nvidia.com/gpu.deploy.client, operator: NotIn, values: ["false", paused-for-driver-upgrade, paused-for-mig-change]}
- {key: nvidia.com/gpu.deploy.dcgm-exporter, operator: NotIn, values: [paused-for-driver-upgrade, paused-for-mig-change]}
{{- end }}

{{- define "kvscope.affinity" -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) }}
{{- $terms := dig "nodeAffinity" "requiredDuringSchedulingIgnoredDuringExecution" "nodeSelectorTerms" list $affinity }}
{{- range include "kvscope.gpuNodeLabels" . | fromJsonArray }}
{{- $has := dict "key" . "operator" "Exists" }}
{{- $notFalse := dict "key" . "operator" "NotIn" "values" (list "false") }}
{{- $terms = append $terms (dict "matchExpressions" (list $has $notFalse)) }}
{{- end }}
{{- $terms = $terms | default (list dict) }}
{{- range $terms }}
{{- $_ := set . "matchExpressions" (concat (.matchExpressions | default list) (include "kvscope.notPaused" $ | fromYamlArray)) }}
{{- end }}
{{- $required := dict "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) }}
{{- mergeOverwrite $affinity (dict "nodeAffinity" $required) | toYaml }}
{{- end }}

{{/* Helm fails on a look-up that is forbidden, so only an install that makes cluster-wide objects anyway looks around. */}}
{{- define "kvscope.mayLookUp" }}{{ if and .Values.rbac.create (not .Values.access.namespaces) }}true{{ end }}{{ end }}

{{- define "kvscope.readsDriver" }}{{ if and (include "kvscope.onHost" .) .Values.gpu.enabled }}true{{ end }}{{ end }}

{{/* In its CDI mode the GPU Operator injects the driver only under its runtime class. In NRI mode it has none. */}}
{{- define "kvscope.runtimeClass" -}}
{{- if .Values.runtimeClassName }}
{{- .Values.runtimeClassName }}
{{- else if and (include "kvscope.readsDriver" .) (include "kvscope.mayLookUp" .) (.Capabilities.APIVersions.Has "nvidia.com/v1/ClusterPolicy") }}
{{- range (lookup "nvidia.com/v1" "ClusterPolicy" "" "").items | default list | first | list | compact }}
{{- $class := dig "spec" "operator" "runtimeClass" "" . | default "nvidia" }}
{{- if and (not (dig "spec" "cdi" "nriPluginEnabled" false .)) (lookup "node.k8s.io/v1" "RuntimeClass" "" $class) }}
{{- $class }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Not empty if the cluster's nodes can be seen, and none has the labels that are asked for. */}}
{{- define "kvscope.matchesNoNode" -}}
{{- if include "kvscope.mayLookUp" . }}
{{- $wanted := include "kvscope.gpuNodeLabels" . | fromJsonArray }}
{{- $nodes := (lookup "v1" "Node" "" "").items }}
{{- $any := false }}
{{- range $nodes }}
{{- $labels := .metadata.labels | default dict }}
{{- $fits := empty $wanted }}
{{- range $wanted }}
{{- $fits = or $fits (and (hasKey $labels .) (ne (get $labels .) "false")) }}
{{- end }}
{{- range $key, $value := $.Values.nodeSelector }}
{{- $fits = and $fits (eq (get $labels $key) $value) }}
{{- end }}
{{- $any = or $any $fits }}
{{- end }}
{{- if and $nodes (not $any) }}true{{ end }}
{{- end }}
{{- end }}
