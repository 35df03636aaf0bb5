{{- /* Values that the schema accepts one by one, and that cannot work together. */}}
{{- with .Values }}
{{- if and (not (include "kvscope.onHost" $)) (or .access.sysAdmin .hostNetwork) }}
{{- fail "access.level 1 means no access to the node: unset access.sysAdmin and hostNetwork, or choose level 2" }}
{{- end }}
{{- if and .gpu.mig (not .access.sysAdmin) }}
{{- fail "gpu.mig needs access.sysAdmin: NVIDIA's runtime would not start the pod without it" }}
{{- end }}
{{- if and .web.tls.clientAuth (not .web.tls.secretName) }}
{{- fail "web.tls.clientAuth needs web.tls.secretName" }}
{{- end }}
{{- if and (.serviceMonitor).enabled (eq (toString .podMonitor.enabled) "true") }}
{{- fail "podMonitor and serviceMonitor would scrape kvscope twice: enable one" }}
{{- end }}
{{- with $key := include "kvscope.monitor" $ }}
{{- $monitor := get $.Values $key }}
{{- if and $.Values.web.tls.secretName (not $monitor.tlsConfig) }}
{{- fail (printf "with web.tls, Prometheus needs %s.tlsConfig: a ca, and the serverName that the certificate has" $key) }}
{{- end }}
{{- if and $.Values.web.basicAuthUsers (not $monitor.basicAuth) }}
{{- fail (printf "with web.basicAuthUsers, Prometheus needs %s.basicAuth" $key) }}
{{- end }}
{{- $interval := include "kvscope.seconds" ($monitor.interval | default "1m") | int }}
{{- if gt $interval 30 }}
{{- fail (printf "the rules need a scrape every 30s or more often: lower %s.interval" $key) }}
{{- end }}
{{- if gt (include "kvscope.seconds" ($monitor.scrapeTimeout | default "0s") | int) $interval }}
{{- fail (printf "the operator drops a monitor whose scrapeTimeout is above its interval: lower %s.scrapeTimeout" $key) }}
{{- end }}
{{- end }}
{{- if and .networkPolicy.enabled .hostNetwork }}
{{- fail "a NetworkPolicy does not apply to a pod with hostNetwork: use web.tls.clientAuth or web.basicAuthUsers instead" }}
{{- end }}
{{- if and .prometheusRule.testPage (not (include "kvscope.hasRules" $)) }}
{{- fail "prometheusRule.testPage needs prometheusRule.enabled, and so the Prometheus Operator. Without it, load the rules of: kvscope generate --test-page" }}
{{- end }}
{{- if ne (empty .verify.endpoint) (empty .verify.decode) }}
{{- fail "verify.endpoint and verify.decode need each other" }}
{{- end }}
{{- end }}
