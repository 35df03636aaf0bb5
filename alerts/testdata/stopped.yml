rule_files: [../kvscope.rules.yml]
evaluation_interval: 15s

# Samples are a minute apart. A count of four samples of ALERTS a minute shows that an alert never lapsed.
tests:
  - name: one page for many engines, through a refined cause, until they recover
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0",role="decode"}'
        values: 1x30
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0"}'
        values: 1 1 0x7 1x20
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0"}'
        values: 1x30
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: _ _ 1 1 stale
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="params_not_forwarded",severity="critical"}'
        values: _x4 1x5 stale
      - series: 'kvscope_engine_info{instance="n2",pool="qwen",engine="d1",role="decode"}'
        values: 1x30
      - series: 'kvscope_kv_receiving{instance="n2",pool="qwen",engine="d1"}'
        values: 1 1 0x7 1x20
      - series: 'kvscope_kv_ever_received{instance="n2",pool="qwen",engine="d1"}'
        values: 1x30
      - series: 'kvscope_finding{instance="n2",pool="qwen",engine="d1",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: _ _ 1x7 stale
      - series: 'kvscope_engine_info{instance="n9",pool="qwen",engine="d9",role="decode"}'
        values: 1x90
      - series: 'kvscope_kv_receiving{instance="n9",pool="qwen",engine="d9"}'
        values: 1x90
      - series: 'kvscope_kv_ever_received{instance="n9",pool="qwen",engine="d9"}'
        values: 1x90
    promql_expr_test:
      - {eval_time: 1m45s, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: []}
      - {eval_time: 2m15s, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 9m30s, expr: 'count(sum(count_over_time(ALERTS{alertname="KVTransferStopped",alertstate="firing"}[7m])) >= 28)', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 9m30s, expr: 'count(ALERTS{alertname="KVTransferMissing",alertstate="firing"})', exp_samples: []}
      - {eval_time: 10m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: []}
    alert_rule_test:
      - eval_time: 5m
        alertname: KVTransferStopped
        exp_alerts:
          - exp_labels: {pool: qwen, severity: critical}
            exp_annotations:
              summary: "Pool qwen: Decode gets no KV from prefill, and serves the prompts by itself."
              runbook_url: https://github.com/kvscope/kvscope/blob/main/docs/runbooks.md#kvtransferstopped
              dashboard_url: /d/kvscope-fleet?from=-2400000&to=now&var-pool=qwen
              description: |-
                Affects 66.67% of the pool's decode engines.
                Seen on d0 d1.
                Cause: prefill holds the blocks but decode never asks for them (params_not_forwarded).
                Next: Make the router copy kv_transfer_params from prefill's reply into the request to decode, on every API route. Roll back the last change to the router or its sidecar.
                The evidence is at /api/v1/findings of the kvscope on the engine's node.

  - name: kvscope restarts at another address, and needs ten minutes to find the fault again
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0",role="decode"}'
        values: 1x4 stale
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0"}'
        values: 0x4 stale
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0"}'
        values: 1x4 stale
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: 1x4 stale
      - series: 'kvscope_engine_info{instance="n1b",pool="qwen",engine="d0",role="decode"}'
        values: _x8 1x30
      - series: 'kvscope_kv_receiving{instance="n1b",pool="qwen",engine="d0"}'
        values: _x8 0x16 1x13
      - series: 'kvscope_kv_ever_received{instance="n1b",pool="qwen",engine="d0"}'
        values: _x8 1x30
      - series: 'kvscope_finding{instance="n1b",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: _x18 1x6 stale
      - series: 'kvscope_engine_info{instance="n9",pool="qwen",engine="d9",role="decode"}'
        values: 1x90
      - series: 'kvscope_kv_receiving{instance="n9",pool="qwen",engine="d9"}'
        values: 1x90
      - series: 'kvscope_kv_ever_received{instance="n9",pool="qwen",engine="d9"}'
        values: 1x90
    promql_expr_test:
      - {eval_time: 24m30s, expr: 'count(sum(count_over_time(ALERTS{alertname="KVTransferStopped",alertstate="firing"}[24m])) >= 96)', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 25m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: []}

  - name: the pod is replaced, loads for twenty minutes, is still broken, and is then mended
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0",role="decode"}'
        values: 1x4 stale
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0"}'
        values: 0x4 stale
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0"}'
        values: 1x4 stale
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: 1x9 stale
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0-new",role="decode"}'
        values: _x8 1x80
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0-new"}'
        values: _x8 0x61 1x18
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0-new"}'
        values: _x8 0x61 1x18
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0-new",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: _x29 1x40 stale
      - series: 'kvscope_engine_info{instance="n9",pool="qwen",engine="d9",role="decode"}'
        values: 1x90
      - series: 'kvscope_kv_receiving{instance="n9",pool="qwen",engine="d9"}'
        values: 1x90
      - series: 'kvscope_kv_ever_received{instance="n9",pool="qwen",engine="d9"}'
        values: 1x90
    promql_expr_test:
      - {eval_time: 69m30s, expr: 'count(sum(count_over_time(ALERTS{alertname="KVTransferStopped",alertstate="firing"}[69m])) >= 276)', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 70m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: []}

  - name: the only decode is replaced by a healthy one, after a long wait for a node
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0",role="decode"}'
        values: 1x4 stale
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0"}'
        values: 0x4 stale
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0"}'
        values: 1x4 stale
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: 1x9 stale
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0-new",role="decode"}'
        values: _x20 1x20
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0-new"}'
        values: _x20 0x4 1x15
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0-new"}'
        values: _x20 0x4 1x15
    promql_expr_test:
      - {eval_time: 24m30s, expr: 'count(sum(count_over_time(ALERTS{alertname="KVTransferStopped",alertstate="firing"}[24m])) >= 96)', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 25m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: []}

  - name: a broken engine is removed, and the rest are healthy
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0",role="decode"}'
        values: 1x4 stale
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0"}'
        values: 0x4 stale
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0"}'
        values: 1x4 stale
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: 1x9 stale
      - series: 'kvscope_engine_info{instance="n9",pool="qwen",engine="d9",role="decode"}'
        values: 1x90
      - series: 'kvscope_kv_receiving{instance="n9",pool="qwen",engine="d9"}'
        values: 1x90
      - series: 'kvscope_kv_ever_received{instance="n9",pool="qwen",engine="d9"}'
        values: 1x90
    promql_expr_test:
      - {eval_time: 9m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 11m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: []}

  - name: the whole pool is removed
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0",role="decode"}'
        values: 1x4 stale
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0"}'
        values: 0x4 stale
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0"}'
        values: 1x4 stale
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: 1x9 stale
    promql_expr_test:
      - {eval_time: 34m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 36m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: []}

  - name: after a recovery, a new engine does not bring the page back
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0",role="decode"}'
        values: 1x9 stale
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0"}'
        values: 0x4 1x4 stale
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0"}'
        values: 1x9 stale
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: 1x4 stale
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d1",role="decode"}'
        values: _x10 1x9
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d1"}'
        values: _x10 0x9
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d1"}'
        values: _x10 0x9
    promql_expr_test:
      - {eval_time: 4m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 5m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: []}
      - {eval_time: 15m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: []}

  - name: muting the finding ends the page
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0",role="decode"}'
        values: 1x20
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0"}'
        values: 0x20
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0"}'
        values: 1x20
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: 1x4 stale
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="info"}'
        values: _x5 1x15
    promql_expr_test:
      - {eval_time: 4m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 5m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: []}
      - {eval_time: 10m, expr: 'count(ALERTS{alertname="KVTransferMissing",alertstate="firing"})', exp_samples: []}

  - name: one cold engine among healthy siblings pages nobody
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0",role="decode"}'
        values: 1x20
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0"}'
        values: 0x20
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0"}'
        values: 0x20
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: 1x20
      - series: 'kvscope_engine_info{instance="n9",pool="qwen",engine="d9",role="decode"}'
        values: 1x90
      - series: 'kvscope_kv_receiving{instance="n9",pool="qwen",engine="d9"}'
        values: 1x90
      - series: 'kvscope_kv_ever_received{instance="n9",pool="qwen",engine="d9"}'
        values: 1x90
    promql_expr_test:
      - {eval_time: 10m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: []}
      - {eval_time: 10m, expr: 'count(ALERTS{alertname="KVTransferMissing",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}

  - name: cold engines page when they outnumber the healthy
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0",role="decode"}'
        values: 1x20
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0"}'
        values: 0x20
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0"}'
        values: 0x20
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: 1x20
      - series: 'kvscope_engine_info{instance="n2",pool="qwen",engine="d1",role="decode"}'
        values: 1x20
      - series: 'kvscope_kv_receiving{instance="n2",pool="qwen",engine="d1"}'
        values: 0x20
      - series: 'kvscope_kv_ever_received{instance="n2",pool="qwen",engine="d1"}'
        values: 0x20
      - series: 'kvscope_finding{instance="n2",pool="qwen",engine="d1",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: 1x20
      - series: 'kvscope_engine_info{instance="n9",pool="qwen",engine="d9",role="decode"}'
        values: 1x90
      - series: 'kvscope_kv_receiving{instance="n9",pool="qwen",engine="d9"}'
        values: 1x90
      - series: 'kvscope_kv_ever_received{instance="n9",pool="qwen",engine="d9"}'
        values: 1x90
    promql_expr_test:
      - {eval_time: 1m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 10m, expr: 'count(ALERTS{alertname="KVTransferMissing",alertstate="firing"})', exp_samples: []}

  - name: a healthy engine of another pool is no sibling
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0",role="decode"}'
        values: 1x20
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0"}'
        values: 0x20
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0"}'
        values: 0x20
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: 1x20
      - series: 'kvscope_engine_info{instance="n1",pool="llama",engine="d9",role="decode"}'
        values: 1x20
      - series: 'kvscope_kv_receiving{instance="n1",pool="llama",engine="d9"}'
        values: 1x20
      - series: 'kvscope_kv_ever_received{instance="n1",pool="llama",engine="d9"}'
        values: 1x20
    promql_expr_test:
      - {eval_time: 1m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}

  - name: an undeclared engine only makes a ticket
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0",role="decode"}'
        values: 1x20
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0"}'
        values: 0x20
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0"}'
        values: 0x20
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="warning"}'
        values: 1x20
    promql_expr_test:
      - {eval_time: 10m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: []}
      - {eval_time: 10m, expr: 'count(ALERTS{alertname="KVTransferMissing",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}

  - name: findings that were there before, and page nobody, do not hold the page open
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0",role="decode"}'
        values: 1x30
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0"}'
        values: 1x4 0x9 1x15
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0"}'
        values: 1x30
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: _x5 1x9 stale
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d1",role="decode"}'
        values: 1x30
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d1"}'
        values: 0x30
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d1"}'
        values: 0x30
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d1",kind="transfer_stopped",cause="undetermined",severity="warning"}'
        values: 1x30
      - series: 'kvscope_engine_info{instance="n2",pool="qwen",engine="d2",role="decode"}'
        values: 1x30
      - series: 'kvscope_kv_receiving{instance="n2",pool="qwen",engine="d2"}'
        values: 0x30
      - series: 'kvscope_kv_ever_received{instance="n2",pool="qwen",engine="d2"}'
        values: 0x30
      - series: 'kvscope_finding{instance="n2",pool="qwen",engine="d2",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: 1x30
      - series: 'kvscope_engine_info{instance="n9",pool="qwen",engine="d8",role="decode"}'
        values: 1x30
      - series: 'kvscope_kv_receiving{instance="n9",pool="qwen",engine="d8"}'
        values: 1x30
      - series: 'kvscope_kv_ever_received{instance="n9",pool="qwen",engine="d8"}'
        values: 1x30
      - series: 'kvscope_engine_info{instance="n9",pool="qwen",engine="d9",role="decode"}'
        values: 1x30
      - series: 'kvscope_kv_receiving{instance="n9",pool="qwen",engine="d9"}'
        values: 1x30
      - series: 'kvscope_kv_ever_received{instance="n9",pool="qwen",engine="d9"}'
        values: 1x30
    promql_expr_test:
      - {eval_time: 4m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: []}
      - {eval_time: 14m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 15m30s, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: []}

  - name: a broken successor that only warns holds it open
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="d0",role="decode"}'
        values: 1x4 stale
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="d0"}'
        values: 0x4 stale
      - series: 'kvscope_kv_ever_received{instance="n1",pool="qwen",engine="d0"}'
        values: 1x4 stale
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="d0",kind="transfer_stopped",cause="undetermined",severity="critical"}'
        values: 1x4 stale
      - series: 'kvscope_engine_info{instance="n2",pool="qwen",engine="d1",role="decode"}'
        values: _x6 1x60
      - series: 'kvscope_kv_receiving{instance="n2",pool="qwen",engine="d1"}'
        values: _x6 0x53 1x6
      - series: 'kvscope_kv_ever_received{instance="n2",pool="qwen",engine="d1"}'
        values: _x6 0x53 1x6
      - series: 'kvscope_finding{instance="n2",pool="qwen",engine="d1",kind="transfer_stopped",cause="undetermined",severity="warning"}'
        values: _x10 1x49 stale
      - series: 'kvscope_engine_info{instance="n9",pool="qwen",engine="d9",role="decode"}'
        values: 1x70
      - series: 'kvscope_kv_receiving{instance="n9",pool="qwen",engine="d9"}'
        values: 1x70
      - series: 'kvscope_kv_ever_received{instance="n9",pool="qwen",engine="d9"}'
        values: 1x70
    promql_expr_test:
      - {eval_time: 59m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 61m, expr: 'count(ALERTS{alertname="KVTransferStopped",alertstate="firing"})', exp_samples: []}
