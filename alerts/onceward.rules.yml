# Prometheus alert rules. Each has a section of the same name in docs/runbook.md.
# Every process reports the same gauges, so those are taken with max; counters are summed.
# The backlog leaves out suspended, throttled and paused requests and those behind them, so no rule fires for those.
groups:
  - name: onceward
    rules:
      - alert: OncewardCallInDoubt
        expr: max by (app) (onceward_parked{reason="in_doubt"}) > 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.app }}: {{ $value }} outside calls may or may not have happened."
      - alert: OncewardRequestsParked
        expr: max by (app, reason) (onceward_parked{reason!="in_doubt"}) > 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.app }}: {{ $value }} requests are parked as {{ $labels.reason }}."
      - alert: OncewardMessagesQuarantined
        expr: max by (app) (onceward_quarantined) > 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.app }}: {{ $value }} messages are in quarantine."
      - alert: OncewardBacklogOld
        expr: max by (app) (onceward_backlog_age_seconds) > 300
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.app }}: a request has been ready for over 5 minutes."
      - alert: OncewardNoWorkers
        expr: max by (app) (onceward_workers) == 0 and max by (app) (onceward_backlog) > 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.app }}: requests are waiting and no worker is alive."
      - alert: OncewardPostgresDown
        expr: min by (app) (onceward_postgres_up) == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.app }}: a process cannot read Postgres."
      - alert: OncewardLeasesLost
        expr: sum by (app) (increase(onceward_lost_leases_total[10m])) > 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.app }}: workers keep dying or freezing."
      - alert: OncewardIdsReused
        expr: sum by (app) (increase(onceward_conflicts_total[15m])) > 10
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.app }}: callers are reusing ids for other requests."
      - alert: OncewardSinkBehind
        expr: max by (app, sink) (onceward_sink_backlog_age_seconds) > 300
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.app }}: sink {{ $labels.sink }} has not taken an event for over 5 minutes."
      - alert: OncewardKafkaLag
        expr: max by (app, topic) (min_over_time(onceward_kafka_lag[10m])) > 10000
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.app }}: workers are far behind on {{ $labels.topic }}."
