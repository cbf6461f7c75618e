# What well-known APIs do with idempotency keys and errors, where their documents may not say.
# An entry holds for the hosts that match `hosts` and, if it has `paths`, only for those paths.
- name: Stripe
  hosts: [api.stripe.com, files.stripe.com]
  fields: [headers.idempotency-key]
  acrossOperations: true
  accounts: [stripe-account, stripe-context]
  updates: true
  error: {error: {type: api_error, message: The request failed}}
  source: https://docs.stripe.com/api/idempotent_requests

- name: Adyen
  hosts: [checkout-*.adyen.com, pal-*.adyen.com, "*.adyenpayments.com"]
  fields: [headers.idempotency-key]
  source: https://docs.adyen.com/development-resources/api-idempotency

# PayPal-Request-Id works for only some of PayPal's operations, whose documents declare it.
- name: PayPal
  hosts: [api.paypal.com, api-m.paypal.com, api.sandbox.paypal.com, api-m.sandbox.paypal.com]
  paths: [/v2/payments/authorizations/*/capture]
  fields: [headers.paypal-request-id]
  source: https://developer.paypal.com/api/rest/reference/idempotency

- name: Square
  hosts: [connect.squareup.com, connect.squareupsandbox.com]
  paths: [/v2/payments, /v2/refunds, /v2/orders, /v2/customers, /v2/invoices]
  fields: [body.idempotency_key]
  source: https://developer.squareup.com/docs/build-basics/common-api-patterns/idempotency

- name: PagerDuty
  hosts: [events.pagerduty.com, events.eu.pagerduty.com]
  paths: [/v2/enqueue, /enqueue]
  fields: [body.dedup_key]
  merges: true
  # The key names an alert, which one request triggers and another resolves.
  scope: [body.event_action]
  source: https://support.pagerduty.com/main/docs/event-management

# For these, the source is the vendor's own description of every parameter, which has no key.
- name: Twilio
  hosts: [api.twilio.com]
  paths: ["*/Messages.json", "*/Messages/*", "*/Calls.json"]
  updates: true
  source: https://github.com/twilio/twilio-oai/blob/main/spec/json/twilio_api_v2010.json

- name: Twilio
  hosts: [verify.twilio.com, messaging.twilio.com]
  updates: true
  source: https://github.com/twilio/twilio-oai/tree/main/spec/json

- name: Slack
  hosts: [slack.com, www.slack.com, api.slack.com]
  reads: ["*.list", "*.info", "*.history", "*.replies", "*.test", "*.get*", "*.lookup*", "*/search.*",
    "*/conversations.members", "*/users.conversations", "*/users.identity", "*/team.*Logs",
    "*/team.billableInfo", "*/dnd.teamInfo"]
  sets: ["*/chat.update", "*/conversations.set*", "*/users.profile.set", "*/users.setPresence"]
  softError: {ok: false, error: service_unavailable}
  error: {ok: false, error: service_unavailable}
  source: https://github.com/slackapi/slack-api-specs/blob/master/web-api/slack_web_openapi_v2.json

- name: GitHub
  hosts: [api.github.com, uploads.github.com]
  sets: ["*/issues/*/labels", "*/issues/*/assignees"]
  updates: true
  source: https://github.com/github/rest-api-description
