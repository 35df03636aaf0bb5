evaluation_interval: 15s
tests:
  - interval: 15s
    input_series:
      - {series: 'kvscope_build_info{instance="a"}', values: _ _ _ _ 1+0x4}
      - {series: 'kvscope_build_info{instance="b"}', values: _ _ _ _ 1+0x4}
    promql_expr_test:
      - {eval_time: 45s, expr: 'ALERTS{alertname="KVScopeTestPage"}', exp_samples: []}
      - eval_time: 90s
        expr: ALERTS{alertname="KVScopeTestPage"}
        exp_samples:
          - {labels: 'ALERTS{alertname="KVScopeTestPage", alertstate="firing", pool="kvscope-test", severity="critical"}', value: 1}
