# For `promtool test rules`: two web servers report one cluster.
rule_files: [../../deploy/prometheus-rules.yml]
evaluation_interval: 15s
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="xtimer",instance="a"}', values: 1 0 0 0 0}
      - {series: 'up{job="xtimer",instance="b"}', values: 1 1 1 0 0}
      - {series: 'xtimer_can_fire{instance="a"}', values: 1 0 0}
      - {series: 'xtimer_can_fire{instance="b"}', values: 1 0 0}
      - {series: 'xtimer_executions_total{app="shop",outcome="failed",instance="a"}', values: 0 0 50}
      - {series: 'xtimer_executions_total{app="shop",outcome="failed",instance="b"}', values: 0 0 50}
      - {series: 'xtimer_executions_total{app="billing",outcome="failed",instance="a"}', values: 7 7 7}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30s, exp_samples: []}
      - expr: count by (alertname, app) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="XtimerCannotFire"}', value: 1}
          - {labels: '{alertname="XtimerExecutionsFailed",app="shop"}', value: 1}
      - expr: count(ALERTS{alertname="XtimerUnreachable",alertstate="firing"})
        eval_time: 4m
        exp_samples: [{labels: '{}', value: 1}]
