image: {digest: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
imagePullSecrets: [{name: pull}]
gpu: {dcgmAddress: "nvidia-dcgm.gpu-operator:5555", dcgmExporterURL: "http://$(NODE_IP):9400"}
config:
  thresholds: {short_prompt_tokens: 256}
  engines:
    - {match: {pool: staging}, mute: [blocks_stranded]}
extraArgs: [--log.format=json]
extraEnv: [{name: GOMAXPROCS, value: "4"}]
extraVolumes: [{name: tokens, secret: {secretName: tokens}}]
extraVolumeMounts: [{name: tokens, mountPath: /tokens, readOnly: true}]
web:
  port: 19942
  showRequests: true
  tls: {secretName: kvscope-tls, clientAuth: true}
  # The password is "test".
  basicAuthUsers: {prometheus: "$2b$04$ZlJeOqqS99gMLfiU0QYYju16nTnTFvlI3UvPvZIXZWk3YYeBPyKJG"}
podMonitor:
  enabled: true
  tlsConfig:
    serverName: kvscope
    ca: {secret: {name: kvscope-tls, key: ca.crt}}
    cert: {secret: {name: client, key: tls.crt}}
    keySecret: {name: client, key: tls.key}
  basicAuth:
    username: {name: scrape, key: username}
    password: {name: scrape, key: password}
  relabelings: [{targetLabel: site, replacement: east}]
  metricRelabelings: [{action: drop, sourceLabels: [__name__], regex: go_.*}]
prometheusRule:
  enabled: true
  alertLabels: {team: inference}
  disabled: [KVScopeMissing]
  clusterLabel: site
  selector: 'job="kvscope/kvscope", zone!~"lab: #1|\\d+"'
  pageShare: 0.25
  grafanaURL: https://grafana.example.com/
  runbookURL: https://wiki.example.com/kvscope
  durations: {for.stopped: 1m}
  testPage: true
dashboards: {enabled: true, namespace: default, annotations: {grafana_folder: vLLM}}
networkPolicy:
  enabled: true
  egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8}}]}]
verify:
  endpoint: http://router.llm:8000
  decode: [http://decode-0.llm:8000, http://decode-1.llm:8000]
  prefill: [http://prefill-0.llm:8000]
  apiKeySecret: {name: vllm, key: token}
serviceAccount: {annotations: {owner: inference}}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: nvidia.com/gpu.present, operator: Exists}]}]
priorityClassName: system-node-critical
podLabels: {team: inference}
podAnnotations: {owner: inference}
