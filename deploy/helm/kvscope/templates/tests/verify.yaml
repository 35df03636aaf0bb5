{{- with .Values.verify }}
{{- if .endpoint -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "kvscope.name" $ }}-verify
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "kvscope.labels" $ | nindent 4 }}
    app.kubernetes.io/component: verify
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
  {{- with get $.Values $key }}
  {{- dict $key . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  containers:
    - name: verify
      image: {{ include "kvscope.image" $ | quote }}
      imagePullPolicy: {{ $.Values.image.pullPolicy }}
      args:
        - verify
        - {{ print "--endpoint=" .endpoint | quote }}
        {{- range .decode }}
        - {{ print "--decode=" . | quote }}
        {{- end }}
        {{- range .prefill }}
        - {{ print "--prefill=" . | quote }}
        {{- end }}
        {{- if .apiKeySecret.name }}
        - --api-key-file=/etc/kvscope/verify/api-key
        {{- end }}
        {{- range .extraArgs }}
        - {{ quote . }}
        {{- end }}
      resources:
        {{- toYaml $.Values.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        capabilities: {drop: [ALL]}
  {{- if .apiKeySecret.name }}
      volumeMounts:
        - {name: api-key, mountPath: /etc/kvscope/verify, readOnly: true}
  volumes:
    - name: api-key
      secret:
        secretName: {{ quote .apiKeySecret.name }}
        items:
          - {key: {{ quote .apiKeySecret.key }}, path: api-key}
  {{- end }}
{{- end }}
{{- end }}
