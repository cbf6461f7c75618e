description: Synthetic. Latency rises a little with traffic, and errors are rare.
mutators:
  - name: lunchtime-peak
    chance: 0.1
    changes:
      - {field: requests_per_s, times: [1.1, 1.3]}
      - {field: latency_p95_ms, times: [1.05, 1.12]}
