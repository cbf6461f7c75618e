version: 1
apis:
  shop:
    corpus: recordings/api.shop.test.yaml
    hosts: [api.shop.test]
    validate: false
    key: headers.idempotency-key
    read: "POST /token"
    neverMask: [ref]
    operations:
      POST /orders: {kind: action, same: [body.cents], softError: {ok: false}}
depth: 1
fault: [throttle]
allow: [lost-effect]
mustFinish: false
runTimeout: 30
beforeEach: "true"
ops: false
pass: [model.test]
