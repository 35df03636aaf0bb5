# Every key that the manual of 8ced338 shows. Never change this file: add another.
thresholds:
  min_requests: 8
  short_prompt_tokens: 256
  partial_share: 0.1
  failed_share: 5%
  expired_share: 0.2
  renewed_leases: 20
  hung_seconds: 60
  slow_factor: 3
mute: [side_channel_listener_died]
engines:
  - match: {name: "gpu-1:80*", model: "tin*"}
    pool: qwen-prod
  - match: {name: "gpu-1:8001"}
    role: decode
    thresholds: {partial_share: 25%, hung_seconds: 10}
  - match: {pool: qwen-prod}
    mute: [misconfigured, blocks_stranded, transfer_stopped/prefill_bypassed]
  - match: {namespace: "team-*", labels: "app=qwen,tier in (a,b)"}
    port: 8200
    scheme: https
  - match: {namespace: sandbox, labels: {app: qwen}}
    ignore: true
log_patterns:
  - regex: 'fabric gave up on (?P<peer>\S+) for (?P<request>\S+)'
    kind: handshake_failed
    cause: fabric_gave_up
    summary: The fabric gave up.
    remedy: Check the pool's security group.
