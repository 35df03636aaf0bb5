rule_files: [../kvscope.rules.yml]
evaluation_interval: 15s

tests:
  - name: failures make a ticket, and page when they are critical
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="e"}'
        values: 1x30
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="e",kind="transfer_failed",cause="undetermined",severity="warning"}'
        values: 1x4 stale
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="e",kind="transfer_failed",cause="undetermined",severity="critical"}'
        values: _x5 1x9 stale
    promql_expr_test:
      - {eval_time: 4m, expr: 'count(ALERTS{alertname="KVTransferErrors",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 4m, expr: 'count(ALERTS{alertname="KVTransferFailing",alertstate="firing"})', exp_samples: []}
      - {eval_time: 14m, expr: 'count(ALERTS{alertname="KVTransferErrors",alertstate="firing"})', exp_samples: []}
      - {eval_time: 19m, expr: 'count(ALERTS{alertname="KVTransferFailing",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 21m, expr: 'count(ALERTS{alertname="KVTransferFailing",alertstate="firing"})', exp_samples: []}

  - name: muted findings and a healthy kvscope raise nothing
    interval: 1m
    input_series:
      - series: 'kvscope_engine_info{instance="n1",pool="qwen",engine="e"}'
        values: 1x30
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="e",kind="transfer_failed",cause="undetermined",severity="info"}'
        values: 1x30
      - series: 'kvscope_finding{instance="n1",pool="qwen",engine="e",kind="blocks_stranded",cause="undetermined",severity="info"}'
        values: 1x30
      - series: 'up{job="gpu",instance="n1"}'
        values: 1x30
      - series: 'up{job="other",instance="n1"}'
        values: 0x30
      - series: 'kvscope_build_info{job="gpu",instance="n1"}'
        values: 1x30
      - series: 'kvscope_last_round_timestamp_seconds{job="gpu",instance="n1"}'
        values: 0+60x30
      - series: 'kvscope_config_last_reload_successful{instance="n1"}'
        values: 1x30
      - series: 'kvscope_source_up{instance="n1",source="discovery"}'
        values: 1x30
      - series: 'kvscope_source_up{instance="n1",pool="qwen",engine="e",source="vllm",reason="starting"}'
        values: 0x30
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="e"}'
        values: 0x30
      - series: 'kvscope_detector_covered{instance="n1",pool="qwen",engine="e",detector="transfer_stopped"}'
        values: 0x30
    promql_expr_test:
      - {eval_time: 25m, expr: 'count(ALERTS)', exp_samples: []}

  - name: kvscope goes down, under any job name
    interval: 1m
    input_series:
      - series: 'up{job="gpu",instance="n1"}'
        values: 1x4 0x20
      - series: 'kvscope_build_info{job="gpu",instance="n1"}'
        values: 1x4 stale
    promql_expr_test:
      - {eval_time: 6m, expr: 'count(ALERTS{alertname="KVScopeDown",alertstate="firing"})', exp_samples: []}
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="KVScopeDown",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 20m, expr: 'count(ALERTS{alertname="KVScopeDown",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}

  - name: kvscope never came up on one node
    interval: 1m
    input_series:
      - series: 'up{job="kvscope",instance="n1"}'
        values: 0x9
      - series: 'kvscope_build_info{job="kvscope",instance="n2"}'
        values: 1x9
    promql_expr_test:
      - {eval_time: 3m, expr: 'count(ALERTS{alertname="KVScopeDown",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}

  - name: there is no kvscope at all
    interval: 1m
    input_series:
      - series: 'up{job="other",instance="n1"}'
        values: 1x9
    promql_expr_test:
      - {eval_time: 3m, expr: 'count(ALERTS{alertname="KVScopeDown",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}

  - name: kvscope answers but has stopped judging
    interval: 1m
    input_series:
      - series: 'up{job="gpu",instance="n1"}'
        values: 1x20
      - series: 'kvscope_build_info{job="gpu",instance="n1"}'
        values: 1x20
      - series: 'kvscope_last_round_timestamp_seconds{job="gpu",instance="n1"}'
        values: 0x20
    promql_expr_test:
      - {eval_time: 4m, expr: 'count(ALERTS{alertname="KVScopeDown",alertstate="firing"})', exp_samples: []}
      - {eval_time: 9m, expr: 'count(ALERTS{alertname="KVScopeDown",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}

  - name: an engine stops answering, for changing reasons
    interval: 1m
    input_series:
      - series: 'kvscope_source_up{instance="n1",pool="qwen",engine="e",source="vllm",reason="timeout"}'
        values: 0x2 stale
      - series: 'kvscope_source_up{instance="n1",pool="qwen",engine="e",source="vllm",reason="unreachable"}'
        values: _x3 0x9
    alert_rule_test:
      - eval_time: 6m
        alertname: KVScopeEngineUnseen
        exp_alerts:
          - exp_labels: {pool: qwen, engine: e, severity: warning}
            exp_annotations:
              summary: kvscope has lost sight of e in pool qwen.
              runbook_url: http://localhost:10942/runbooks#kvscopeengineunseen
              dashboard_url: /d/kvscope-engine?from=-2340000&to=now&var-pool=qwen&var-engine=e
              description: |-
                Its metrics cannot be read (unreachable).
                A fault there would page nobody. The status page of its node says more.

  - name: a metric is renamed
    interval: 1m
    input_series:
      - series: 'kvscope_source_up{instance="n1",pool="qwen",engine="e",source="vllm"}'
        values: 1x9
      - series: 'kvscope_kv_receiving{instance="n1",pool="qwen",engine="e"}'
        values: 0x9
      - series: 'kvscope_detector_covered{instance="n1",pool="qwen",engine="e",detector="transfer_stopped"}'
        values: 0x9
    alert_rule_test:
      - eval_time: 6m
        alertname: KVScopeEngineUnseen
        exp_alerts:
          - exp_labels: {pool: qwen, engine: e, severity: warning}
            exp_annotations:
              summary: kvscope has lost sight of e in pool qwen.
              runbook_url: http://localhost:10942/runbooks#kvscopeengineunseen
              dashboard_url: /d/kvscope-engine?from=-2340000&to=now&var-pool=qwen&var-engine=e
              description: |-
                Its metrics lack a series that kvscope needs.
                A fault there would page nobody. The status page of its node says more.

  - name: discovery and the config file fail
    interval: 1m
    input_series:
      - series: 'kvscope_source_up{instance="n1",source="discovery",reason="denied"}'
        values: 0x9
      - series: 'kvscope_config_last_reload_successful{instance="n1"}'
        values: 0x9
    promql_expr_test:
      - {eval_time: 6m, expr: 'count(ALERTS{alertname="KVScopeDiscoveryFailing",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 6m, expr: 'count(ALERTS{alertname="KVScopeConfigRejected",alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}

  - name: the command on a host, where a label stays text
    interval: 1m
    input_series:
      - {series: 'kvscope_build_info{instance="!other"}', values: 1x9}
      - {series: 'kvscope_build_info{instance="$(gpu-3);:9000"}', values: 1x9}
      - {series: 'kvscope_config_last_reload_successful{instance="$(gpu-3);:9000"}', values: 0x9}
    alert_rule_test:
      - eval_time: 6m
        alertname: KVScopeConfigRejected
        exp_alerts:
          - exp_labels: {instance: "$(gpu-3);:9000", severity: warning}
            exp_annotations:
              summary: kvscope on $(gpu-3);:9000 cannot reload its config file.
              runbook_url: http://localhost:10942/runbooks#kvscopeconfigrejected
              dashboard_url: /d/kvscope-fabric?from=-2340000&to=now
              description: |-
                The last good version stays in force, but kvscope will not start with this one. Its log names the line.
                Evidence and runbooks: http://localhost:10942/ after this, for gpu-3:
                ssh -NL 10942:localhost:9000 gpu-3

  - name: the command for a target that names its pod
    interval: 1m
    input_series:
      - {series: 'kvscope_build_info{instance="!other"}', values: 1x9}
      - {series: 'kvscope_build_info{instance="10.0.0.2:10942",pod="kvscope-x",namespace="watch"}', values: 1x9}
      - {series: 'kvscope_config_last_reload_successful{instance="10.0.0.2:10942"}', values: 0x9}
    alert_rule_test:
      - eval_time: 6m
        alertname: KVScopeConfigRejected
        exp_alerts:
          - exp_labels: {instance: "10.0.0.2:10942", severity: warning}
            exp_annotations:
              summary: kvscope on 10.0.0.2:10942 cannot reload its config file.
              runbook_url: http://localhost:10942/runbooks#kvscopeconfigrejected
              dashboard_url: /d/kvscope-fabric?from=-2340000&to=now
              description: |-
                The last good version stays in force, but kvscope will not start with this one. Its log names the line.
                Evidence and runbooks: http://localhost:10942/ after this, for 10.0.0.2:
                kubectl -n watch port-forward kvscope-x 10942:10942

  - name: the command for the chart's target
    interval: 1m
    input_series:
      - {series: 'kvscope_build_info{instance="!other"}', values: 1x9}
      - {series: 'kvscope_build_info{instance="gpu-1",node="gpu-1",namespace="watch"}', values: 1x9}
      - {series: 'kvscope_config_last_reload_successful{instance="gpu-1"}', values: 0x9}
    alert_rule_test:
      - eval_time: 6m
        alertname: KVScopeConfigRejected
        exp_alerts:
          - exp_labels: {instance: "gpu-1", severity: warning}
            exp_annotations:
              summary: kvscope on gpu-1 cannot reload its config file.
              runbook_url: http://localhost:10942/runbooks#kvscopeconfigrejected
              dashboard_url: /d/kvscope-fabric?from=-2340000&to=now
              description: |-
                The last good version stays in force, but kvscope will not start with this one. Its log names the line.
                Evidence and runbooks: http://localhost:10942/ after this, for gpu-1:
                kubectl -n watch port-forward $(kubectl -n watch get pod -l app.kubernetes.io/name=kvscope,app.kubernetes.io/component=exporter --field-selector spec.nodeName=gpu-1 -o name) 10942:10942
