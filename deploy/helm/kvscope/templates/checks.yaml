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
{{- if and .podMonitor.enabled .web.tls.secretName (not .podMonitor.tlsConfig) }}
{{- fail "with web.tls, Prometheus needs podMonitor.tlsConfig: a ca, and the serverName that the certificate has" }}
{{- end }}
{{- if and .podMonitor.enabled .web.basicAuthUsers (not .podMonitor.basicAuth) }}
{{- fail "with web.basicAuthUsers, Prometheus needs podMonitor.basicAuth" }}
{{- end }}
{{- if and .networkPolicy.enabled .hostNetwork }}
{{- fail "a NetworkPolicy does not apply to a pod with hostNetwork: use web.tls.clientAuth or web.basicAuthUsers instead" }}
{{- end }}
{{- if and .prometheusRule.testPage (not .prometheusRule.enabled) }}
{{- fail "prometheusRule.testPage needs prometheusRule.enabled" }}
{{- end }}
{{- if ne (empty .verify.endpoint) (empty .verify.decode) }}
{{- fail "verify.endpoint and verify.decode need each other" }}
{{- end }}
{{- end }}
