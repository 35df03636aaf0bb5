{{- with $key := include "kvscope.monitor" . }}
{{- $monitor := get $.Values $key }}
{{- $byService := eq $key "serviceMonitor" -}}
apiVersion: monitoring.coreos.com/v1
kind: {{ ternary "ServiceMonitor" "PodMonitor" $byService }}
metadata:
  {{- include "kvscope.operatorMetadata" (list $ (print $key "Selector") $monitor) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "kvscope.selector" $ | nindent 6 }}
  jobLabel: app.kubernetes.io/name
  {{ ternary "endpoints" "podMetricsEndpoints" $byService }}:
    - port: metrics
      scheme: {{ include "kvscope.scheme" $ }}
      {{- range $field := list "interval" "scrapeTimeout" "tlsConfig" "basicAuth" "metricRelabelings" }}
      {{- with get $monitor $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      relabelings:
        {{- /* Named after its node, a target and its series outlast the pod. */}}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: labeldrop, regex: pod|container}
        {{- with $monitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if $byService }}
---
apiVersion: v1
kind: Service
metadata:
  {{- $metadata := include "kvscope.metadata" $ | fromYaml }}
  {{- $_ := mergeOverwrite $metadata.labels (include "kvscope.selector" $ | fromYaml) }}
  {{- toYaml $metadata | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "kvscope.selector" $ | nindent 4 }}
  ports:
    - {name: metrics, port: {{ int $.Values.web.port }}, targetPort: metrics}
{{- end }}
{{- end }}
