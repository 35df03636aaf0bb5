{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- /* files/rules.yaml has __NAME__ in place of each setting. */}}
{{- $settings := $.Files.Get "files/rule-defaults.yaml" | fromYaml }}
{{- range $name, $duration := .durations }}
{{- if not (hasKey $settings.durations $name) }}
{{- fail (printf "prometheusRule.durations has no %s, only %s" $name (keys $settings.durations | sortAlpha | join ", ")) }}
{{- end }}
{{- end }}
{{- $text := $.Files.Get "files/rules.yaml" }}
{{- $site := dict "cluster" .clusterLabel "grafana" (trimSuffix "/" .grafanaURL) "runbooks" (.runbookURL | default $settings.runbookURL) }}
{{- range $name, $value := mergeOverwrite $site $settings.durations .durations }}
{{- $text = replace (printf "__%s__" $name) $value $text }}
{{- end }}

{{- $groups := (fromYaml $text).groups }}
{{- $disabled := concat .disabled (ternary list (list "KVScopeTestPage") .testPage) }}
{{- $unknown := $disabled }}
{{- range $group := $groups }}
{{- $rules := list }}
{{- range $rule := $group.rules }}
{{- $unknown = without $unknown $rule.alert }}
{{- if $rule.alert }}
{{- $_ := merge $rule.labels $.Values.prometheusRule.alertLabels }}
{{- end }}
{{- if not (has $rule.alert $disabled) }}
{{- $rules = append $rules $rule }}
{{- end }}
{{- end }}
{{- $_ := set $group "rules" $rules }}
{{- end }}
{{- if $unknown }}
{{- fail (printf "prometheusRule.disabled: there is no alert %s" (join ", " $unknown)) }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "kvscope.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- mergeOverwrite (include "kvscope.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}
