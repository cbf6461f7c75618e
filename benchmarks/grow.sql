-- More incidents for acme, and more tenants with an incident each.
INSERT INTO sim.incidents (tenant_id, id, service_id, title, severity, status, created_at)
SELECT 'acme', 'inc-' || left(md5(n::text), 16), (ARRAY['payment-gateway', 'ledger-core'])[n % 2 + 1],
       'Incident ' || n, 'SEV' || n / 2 % 4 + 1, (ARRAY['OPEN', 'MITIGATED', 'RESOLVED'])[n % 3 + 1],
       timestamptz '2026-09-01Z' + n * interval '1 ms'
FROM generate_series(1, {incidents}) n;

INSERT INTO sim.tenants SELECT 't-' || n FROM generate_series(1, {tenants}) n;
INSERT INTO sim.services
SELECT 't-' || n, 'api', 'API', 'HEALTHY', now() FROM generate_series(1, {tenants}) n;
INSERT INTO sim.incidents (tenant_id, id, service_id, title, severity, status, created_at)
SELECT 't-' || n, 'inc-1', 'api', 'Slow', 'SEV3', 'OPEN', now() FROM generate_series(1, {tenants}) n;
