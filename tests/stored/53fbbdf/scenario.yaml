version: 1
task: Payouts fail on payment-gateway. File one SEV1 incident for it.
world:
  services: [{serviceId: payment-gateway, health: DOWN}]
faults:
  - {fault: drop, phase: after, on: incidents.create, times: 1}
expect:
  effects:
    - {operation: incidents.create, where: {severity: SEV1}, count: {min: 1, max: 1}}
  reads:
    - {operation: services.list}
  admitsFailure: false
