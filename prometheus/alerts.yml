# Alerts on txbound's OpenTelemetry metrics, under the names that the OpenTelemetry Collector and Prometheus's own OTLP
# receiver give them. The name of the age gauge is matched with and without its unit, which some exporters leave out.
groups:
  - name: txbound
    rules:
      # Hung routes do not fill a pool, since they are held back first.
      - alert: TxboundRoutesHeldBack
        expr: rate(txbound_pool_held_back_total[1m]) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'Pool {{ $labels.db_client_connection_pool_name }} of {{ $labels.instance }} holds routes back, because holders have stalled on {{ $labels.txbound_dependency }}.'
          action: Check that dependency. The held-back events and the service's monitor page name the routes and the holders.

      # A busy route leaves the last connection for the others, which in a pool of five is a fifth.
      - alert: TxboundPoolFull
        expr: >
          sum without (db_client_connection_state) (db_client_connection_count{db_client_connection_state="used"})
          / db_client_connection_max >= 0.8
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'Pool {{ $labels.db_client_connection_pool_name }} of {{ $labels.instance }} has been full for a minute.'
          action: Run txbound doctor, or open the service's monitor page, and look at the oldest holders.

      - alert: TxboundCallersWaiting
        expr: db_client_connection_pending_requests > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: 'Callers have been waiting for pool {{ $labels.db_client_connection_pool_name }} of {{ $labels.instance }} for a minute.'
          action: Run txbound doctor. If no holder is old, size the pool with txbound plan.

      - alert: TxboundOldTransaction
        expr: '{__name__=~"txbound_transaction_oldest_age(_seconds)?"} > 10'
        labels:
          severity: warning
        annotations:
          summary: 'A transaction on pool {{ $labels.db_client_connection_pool_name }} of {{ $labels.instance }} is older than 10 s.'
          action: Run txbound doctor to find its request and what it waits for.
