apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kvscope.metadata" . | nindent 2 }}
data:
  kvscope.yml: |
    {{- toYaml .Values.config | nindent 4 }}
