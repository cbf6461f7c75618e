version: 1
description: Synthetic service metrics. No real system produced them.
sequences:
  - name: incident
    steps:
      - {pattern: healthy, count: 3, every_s: 60}
      - {pattern: degraded, count: 2, every_s: 30}
      - {pattern: outage, count: 2, every_s: 10}
      - {pattern: healthy, count: 1, every_s: 300}
