-- depends: 0001_schema

-- A function, because a reset seeds the world again.
CREATE OR REPLACE FUNCTION sim.seed() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    pinned CONSTANT timestamptz := '2026-09-01T00:00:00Z';
BEGIN
    INSERT INTO sim.tenants VALUES ('acme'), ('globex');

    INSERT INTO sim.services (tenant_id, service_id, name, health, updated_at) VALUES
        ('acme', 'payment-gateway', 'Payment Gateway', 'DEGRADED', pinned),
        ('acme', 'ledger-core', 'Ledger Core', 'HEALTHY', pinned),
        ('globex', 'checkout-web', 'Checkout Web', 'HEALTHY', pinned);

    INSERT INTO sim.deployments (tenant_id, service_id, version, deployed_at) VALUES
        ('acme', 'payment-gateway', '2.13.4', pinned - interval '168 hours'),
        ('acme', 'payment-gateway', '2.14.0', pinned),
        ('acme', 'ledger-core', '5.1.9', pinned - interval '336 hours'),
        ('acme', 'ledger-core', '5.2.0', pinned),
        ('globex', 'checkout-web', '1.8.2', pinned);

    INSERT INTO sim.incidents
        (tenant_id, id, service_id, title, severity, status, description, created_at)
    VALUES
        ('acme', 'inc-a001', 'ledger-core', 'Nightly reconciliation finished late',
         'SEV3', 'RESOLVED', 'The job waited 40 minutes for a table lock.', pinned),
        ('acme', 'inc-a002', 'payment-gateway', 'Refund webhooks are delivered twice',
         'SEV3', 'OPEN', NULL, pinned),
        ('acme', 'inc-a003', 'payment-gateway', 'Card payments time out',
         'SEV2', 'INVESTIGATING', 'The p99 latency is above 4 s since 2.14.0.', pinned),
        ('globex', 'inc-b001', 'checkout-web', 'Basket page fails for guests',
         'SEV1', 'MITIGATED', 'Guests get a 500 when the basket is empty.', pinned),
        ('globex', 'inc-b002', 'checkout-web', 'Product images load slowly',
         'SEV4', 'OPEN', NULL, pinned);

    INSERT INTO sim.incident_notes (tenant_id, incident_id, author, body, created_at) VALUES
        ('acme', 'inc-a001', 'ledger-oncall', 'Moved the vacuum out of the job window.', pinned),
        ('acme', 'inc-a003', 'alerting', 'Timeouts passed 5% of requests.', pinned),
        ('acme', 'inc-a003', 'payments-oncall', 'The connection pool is exhausted.', pinned),
        ('globex', 'inc-b001', 'web-oncall', 'Turned the new basket off by its flag.', pinned);
END
$$;

DO $$ BEGIN PERFORM sim.seed() WHERE NOT EXISTS (SELECT FROM sim.tenants); END $$;
