# Example Prometheus alert rules for a punchlog hub that is scraped as the job "punchlog".
groups:
  - name: punchlog
    rules:
      - alert: PunchlogHubDown
        expr: up{job="punchlog"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The hub does not answer, or refuses the token.
      - alert: PunchlogCannotSave
        expr: punchlog_storage_faults > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The hub cannot save. Check its disk.
      - alert: PunchlogPunchesAtRisk
        expr: punchlog_attention_items{kind=~"hub_trouble|lost_punches|log_flagged"} > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The fleet page shows {{ $labels.kind }}."
      - alert: PunchlogDeliveryIsLate
        expr: punchlog_oldest_queued_punch_age_seconds > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A punch has waited over 30 minutes for its destination.
      - alert: PunchlogPunchesNeedAPerson
        expr: punchlog_attention_items{kind=~"parked|held"} > 0
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "Punches are {{ $labels.kind }}. See Parked and held."
      - alert: PunchlogPcsAreSilent
        # An office may switch its PC off for the night. Shorten this if yours stay on.
        expr: punchlog_pcs{state="silent"} > 0
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} PCs are not reporting."
      - alert: PunchlogRequestsFail
        expr: >
          sum by (instance) (rate(punchlog_http_requests_total{status="5xx"}[5m]))
          / sum by (instance) (rate(punchlog_http_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests fail.
      - alert: PunchlogUploadsAreSlow
        expr: >
          histogram_quantile(0.99, sum by (instance, le)
          (rate(punchlog_http_request_duration_seconds_bucket{route="/v1/punches"}[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One upload in a hundred takes over a second.
