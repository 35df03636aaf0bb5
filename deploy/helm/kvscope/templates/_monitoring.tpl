{{/* What is made for Prometheus and Grafana. The first four are empty for "no". */}}

{{/* Takes the context, a value of `enabled`, and the operator's kind on which `auto` depends. */}}
{{- define "kvscope.enabled" -}}
{{- $value := index . 1 | toString }}
{{- if or (eq $value "true") (and (eq $value "auto") ((first .).Capabilities.APIVersions.Has (print "monitoring.coreos.com/v1/" (last .)))) }}true{{ end }}
{{- end }}

{{- define "kvscope.hasRules" }}{{ include "kvscope.enabled" (list . .Values.prometheusRule.enabled "PrometheusRule") }}{{ end }}
{{- define "kvscope.hasDashboards" }}{{ include "kvscope.enabled" (list . .Values.dashboards.enabled "PrometheusRule") }}{{ end }}

{{/* The key of the values for the monitor that is made: podMonitor or serviceMonitor. */}}
{{- define "kvscope.monitor" -}}
{{- if (.Values.serviceMonitor).enabled }}serviceMonitor
{{- else if include "kvscope.enabled" (list . .Values.podMonitor.enabled "PodMonitor") }}podMonitor
{{- end }}
{{- end }}

{{/*
Takes the context, the field of a Prometheus that selects such objects, and their values. A Prometheus ignores an object
without its selector's labels, which under kube-prometheus-stack are the name of that chart's release.
*/}}
{{- define "kvscope.operatorMetadata" -}}
{{- $ := first . }}
{{- $wanted := dict }}
{{- if and (include "kvscope.mayLookUp" $) ($.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/Prometheus") }}
{{- $field := index . 1 }}
{{- range (lookup "monitoring.coreos.com/v1" "Prometheus" "" "").items }}
{{- $wanted = merge $wanted (dig "spec" $field "matchLabels" dict .) }}
{{- end }}
{{- end }}
{{- $wanted = $wanted | default (dict "release" "kube-prometheus-stack") }}
{{- $metadata := include "kvscope.metadata" $ | fromYaml }}
{{- $_ := mergeOverwrite $metadata.labels $wanted ($.Values.commonLabels | default dict) ((last .).labels | default dict) ((last .).additionalLabels | default dict) }}
{{- toYaml $metadata }}
{{- end }}

{{/* Takes a duration. Templates can only add one to a time. */}}
{{- define "kvscope.seconds" }}{{ toDate "2006-01-02T15:04:05Z07:00" "1970-01-01T00:00:00Z" | mustDateModify . | unixEpoch }}{{ end }}
