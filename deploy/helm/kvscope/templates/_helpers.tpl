{{- define "kvscope.appName" }}{{ .Values.nameOverride | default "kvscope" | trunc 63 | trimSuffix "-" }}{{ end }}

{{- define "kvscope.name" -}}
{{- $app := include "kvscope.appName" . }}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name $app) (contains $app .Release.Name) }}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "kvscope.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "kvscope.name" .) }}
{{- end }}

{{- define "kvscope.image" -}}
{{- with .Values.image }}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- define "kvscope.selector" -}}
app.kubernetes.io/name: {{ include "kvscope.appName" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: exporter
{{- end }}

{{- define "kvscope.labels" -}}
app.kubernetes.io/name: {{ include "kvscope.appName" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- with omit (.Values.commonLabels | default dict) "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/managed-by" "helm.sh/chart" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "kvscope.metadata" -}}
name: {{ include "kvscope.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "kvscope.labels" . | nindent 2 }}
{{- with .Values.commonAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* These three are empty for "no". */}}
{{- define "kvscope.onHost" }}{{ if ge (int .Values.access.level) 2 }}true{{ end }}{{ end }}
{{- define "kvscope.hasWebConfig" }}{{ if or .Values.web.tls.secretName .Values.web.basicAuthUsers }}true{{ end }}{{ end }}
{{- define "kvscope.authenticates" }}{{ if or .Values.web.tls.clientAuth .Values.web.basicAuthUsers }}true{{ end }}{{ end }}

{{- define "kvscope.scheme" }}{{ if .Values.web.tls.secretName }}https{{ else }}http{{ end }}{{ end }}

{{/* Takes the context and the path of a generated file, which has __NAME__ in place of each setting. Gives JSON. */}}
{{- define "kvscope.generated" -}}
{{- $ := first . }}
{{- $text := $.Files.Get (last .) }}
{{- if hasSuffix ".yaml" (last .) }}
{{- $text = fromYaml $text | toJson }}
{{- end }}
{{- $defaults := $.Files.Get "files/rule-defaults.yaml" | fromYaml }}
{{- with $.Values.prometheusRule }}
{{- range $name, $_ := .durations }}
{{- if not (hasKey $defaults.durations $name) }}
{{- fail (printf "prometheusRule.durations has no %s, only %s" $name (keys $defaults.durations | sortAlpha | join ", ")) }}
{{- end }}
{{- end }}
{{- $site := dict "cluster" .clusterLabel "page-share" (toString .pageShare) "grafana" (trimSuffix "/" .grafanaURL) "runbooks" (.runbookURL | default (printf "%s://localhost:10942/runbooks" (include "kvscope.scheme" $))) }}
{{- $site = merge $site (dict "scheme" (include "kvscope.scheme" $) "port" (toString (int $.Values.web.port)) "app" (include "kvscope.appName" $)) }}
{{- range $name, $value := mergeOverwrite $site $defaults.durations .durations }}
{{- $text = replace (printf "__%s__" $name) $value $text }}
{{- end }}
{{- with .selector }}
{{- $text = replace "__selector__" (toJson . | trimPrefix "\"" | trimSuffix "\"") $text }}
{{- else }}
{{- $text = $text | replace "{__selector__}" "" | replace "{__selector__, " "{" | replace ", __selector__" "" }}
{{- end }}
{{- end }}
{{- trim $text }}
{{- end }}
