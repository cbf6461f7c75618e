version: 1
captured: sha256-c17912290c859fc2
methods:
  Pricing.quote:
    strategy: recorded-replay
    entries:
    - input:
        plan: gold
      output:
        seat_cents: 93480
        setup_cents: 73947
      recordedAt: "2026-12-31T05:55:16.336888Z"
    - input:
        plan: silver
      output:
        seat_cents: 71718
        setup_cents: 17022
      recordedAt: "2026-12-31T05:55:16.337285Z"
    - input:
        plan: retired
      error:
        type: billing.UnknownPlanError
        message: there is no plan retired
      recordedAt: "2026-12-31T05:55:16.337553Z"
