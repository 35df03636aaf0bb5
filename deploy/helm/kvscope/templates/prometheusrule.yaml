{{- with .Values.prometheusRule }}
{{- if include "kvscope.hasRules" $ }}
{{- $groups := (include "kvscope.generated" (list $ "files/rules.yaml") | fromJson).groups }}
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
  {{- include "kvscope.operatorMetadata" (list $ "ruleSelector" .) | nindent 2 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}
