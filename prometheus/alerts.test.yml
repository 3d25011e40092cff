rule_files: [alerts.yml]
evaluation_interval: 15s
tests:
  - name: healthy, then a short spike, then an outage
    interval: 15s
    input_series:
      - series: db_client_connection_count{instance="a", db_client_connection_pool_name="main", db_client_connection_state="used"}
        values: 1 10 10 1 8 8 8 8 8
      - series: db_client_connection_count{instance="a", db_client_connection_pool_name="main", db_client_connection_state="idle"}
        values: 9 0 0 9 2 2 2 2 2
      - series: db_client_connection_max{instance="a", db_client_connection_pool_name="main"}
        values: 10x8
      - series: db_client_connection_pending_requests{instance="a", db_client_connection_pool_name="main"}
        values: 0 5 5 0 40 40 40 40 40
      - series: txbound_transaction_oldest_age_seconds{instance="a", db_client_connection_pool_name="main"}
        values: 0 1 1 0 5 20 29 29 29
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1m45s
        exp_samples:
          - { labels: '{alertname="TxboundOldTransaction"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="TxboundOldTransaction"}', value: 1 }
          - { labels: '{alertname="TxboundCallersWaiting"}', value: 1 }
          - { labels: '{alertname="TxboundPoolFull"}', value: 1 }
    alert_rule_test:
      - alertname: TxboundPoolFull
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, db_client_connection_pool_name: main }
            exp_annotations:
              summary: Pool main of a has been full for a minute.
              action: Run txbound doctor, or open the service's monitor page, and look at the oldest holders.

  - name: a blip, then a dependency that stays hung while the pool keeps serving
    interval: 15s
    input_series:
      - series: txbound_pool_held_back_total{instance="a", db_client_connection_pool_name="main", txbound_dependency="HTTP pay.example"}
        values: 0 5 5x6 105+100x7
      - series: db_client_connection_count{instance="a", db_client_connection_pool_name="main", db_client_connection_state="used"}
        values: 1x8 7x7
      - series: db_client_connection_max{instance="a", db_client_connection_pool_name="main"}
        values: 10x16
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1m15s
        exp_samples: []
      - expr: count by (alertname, txbound_dependency) (ALERTS{alertstate="firing"})
        eval_time: 3m30s
        exp_samples:
          - { labels: '{alertname="TxboundRoutesHeldBack", txbound_dependency="HTTP pay.example"}', value: 1 }
