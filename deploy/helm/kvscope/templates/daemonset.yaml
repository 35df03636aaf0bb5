{{- $onHost := include "kvscope.onHost" . }}
{{- $hostFolders := include "kvscope.hostFolders" . | fromYaml }}
{{- $annotations := dict }}
{{- if not (include "kvscope.monitor" .) }}
{{- $annotations = dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString (int .Values.web.port)) "prometheus.io/scheme" (include "kvscope.scheme" .) }}
{{- end }}
{{- if include "kvscope.readsDriver" . }}
{{- /* For the GPU Operator's NRI mode. Nothing else reads it. */}}
{{- $_ := set $annotations "nvidia.cdi.k8s.io/container.kvscope" "management.nvidia.com/gpu=all" }}
{{- end }}
{{- if and $onHost .Values.access.appArmorProfile (semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- with .Values.access.appArmorProfile }}
{{- $profiles := dict "Unconfined" "unconfined" "RuntimeDefault" "runtime/default" "Localhost" (print "localhost/" .localhostProfile) }}
{{- $_ := set $annotations "container.apparmor.security.beta.kubernetes.io/kvscope" (get $profiles .type) }}
{{- end }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "kvscope.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "kvscope.selector" . | nindent 6 }}
  updateStrategy:
    {{- toYaml .Values.updateStrategy | nindent 4 }}
  template:
    metadata:
      labels:
        {{- merge (include "kvscope.selector" . | fromYaml) .Values.podLabels (.Values.commonLabels | default dict) | toYaml | nindent 8 }}
      {{- with mergeOverwrite $annotations .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "kvscope.serviceAccount" . }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      {{- if $onHost }}
      hostPID: true
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with include "kvscope.runtimeClass" . }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        {{- include "kvscope.affinity" . | nindent 8 }}
      {{- range $key := list "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: kvscope
          image: {{ include "kvscope.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "kvscope.args" . | nindent 12 }}
          env:
            {{- include "kvscope.env" . | nindent 12 }}
          ports:
            - {name: metrics, containerPort: {{ int .Values.web.port }}}
          readinessProbe:
            {{- include "kvscope.probe" (list . "/-/ready") | nindent 12 }}
            periodSeconds: 10
          livenessProbe:
            {{- include "kvscope.probe" (list . "/-/healthy") | nindent 12 }}
            periodSeconds: 30
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "kvscope.securityContext" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/kvscope/config, readOnly: true}
            {{- if include "kvscope.hasWebConfig" . }}
            - {name: web, mountPath: /etc/kvscope/web, readOnly: true}
            {{- end }}
            {{- range $path, $_ := $hostFolders }}
            - {name: {{ replace "/" "-" $path }}, mountPath: /host/{{ $path }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "kvscope.name" . }}}
        {{- if include "kvscope.hasWebConfig" . }}
        - name: web
          projected:
            sources:
              - secret: {name: {{ include "kvscope.name" . }}-web-config}
              {{- with .Values.web.tls.secretName }}
              - secret: {name: {{ quote . }}}
              {{- end }}
        {{- end }}
        {{- range $path, $folder := $hostFolders }}
        - name: {{ replace "/" "-" $path }}
          hostPath: {path: {{ quote $folder }}, type: Directory}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
