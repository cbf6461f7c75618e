description: Synthetic. The service is saturated, so latency rises steeply with traffic.
noise:
  - {kind: correlated, scale: 0.2}
  - {kind: log-normal, scale: 0.1, fields: [error_rate]}
mutators:
  - name: retry-storm
    chance: 0.15
    changes:
      - {field: service, to: checkout}
      - {field: requests_per_s, times: [1.1, 1.4]}
      - {field: latency_p95_ms, times: [1.1, 1.3]}
      - {field: error_rate, plus: [0.002, 0.01]}
