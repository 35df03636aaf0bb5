{{- if include "kvscope.hasDashboards" . }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "kvscope.name" $ }}-dashboard-{{ base $path | trimPrefix "kvscope-" | trimSuffix ".json" }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- mergeOverwrite (include "kvscope.labels" $ | fromYaml) $.Values.dashboards.labels | toYaml | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{ base $path }}: |
    {{- include "kvscope.generated" (list $ $path) | nindent 4 }}
{{- end }}
{{- end }}
