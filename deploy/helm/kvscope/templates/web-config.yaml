{{- if include "kvscope.hasWebConfig" . -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "kvscope.name" . }}-web-config
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kvscope.labels" . | nindent 4 }}
stringData:
  web.yml: |
    {{- if .Values.web.tls.secretName }}
    tls_server_config:
      cert_file: tls.crt
      key_file: tls.key
      {{- if .Values.web.tls.clientAuth }}
      client_auth_type: RequireAndVerifyClientCert
      client_ca_file: ca.crt
      {{- end }}
    {{- end }}
    {{- with .Values.web.basicAuthUsers }}
    basic_auth_users:
      {{- toYaml . | nindent 6 }}
    {{- end }}
{{- end }}
