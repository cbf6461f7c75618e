version: 1
alwaysMask:
- pin
block:
- '*.sentry.test'
apis:
  api.shop.test:
    hosts:
    - api.shop.test
    corpus: recordings/api.shop.test.yaml
