{{- /* The schema checks the keys and the values' forms. These are the names that only kvscope's catalogue knows. */}}
{{- $causes := .Files.Get "files/causes.yaml" | fromYaml }}
{{- $mutes := keys $causes }}
{{- range $kind, $own := $causes }}
{{- range $own }}
{{- $mutes = concat $mutes (list . (print $kind "/" .)) }}
{{- end }}
{{- end }}
{{- with .Values.config }}
{{- range append (.engines | default list) . }}
{{- range .mute }}
{{- if not (has . $mutes) }}
{{- fail (printf "config: the mute %q is no kind, cause or kind/cause: docs/runbooks.md lists them" .) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $pattern := .log_patterns }}
{{- if not (hasKey $causes .kind) }}
{{- fail (printf "config.log_patterns: the kind %q is none of %s" .kind (keys $causes | sortAlpha | join ", ")) }}
{{- end }}
{{- if and (has .cause $mutes) (not (has .cause (get $causes .kind))) }}
{{- fail (printf "config.log_patterns: %q is no cause of %s, and its name is taken" .cause .kind) }}
{{- end }}
{{- if mustRegexMatch (toString .regex) "" }}
{{- fail (printf "config.log_patterns: the regex %q matches an empty line" .regex) }}
{{- end }}
{{- end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kvscope.metadata" . | nindent 2 }}
data:
  kvscope.yml: |
    {{- toYaml .Values.config | nindent 4 }}
