-- Applied migrations are checksummed: change the schema in a new file, never here.
--
-- yoyo commits a migration and then marks it as applied. A start that is killed in between runs
-- it again, so every migration must be safe to repeat. It must also return no rows, which yoyo
-- would print on standard output.
--
-- tenant_id is part of every key, so a row cannot refer to another tenant's.
-- seq orders rows whose times tie, as all new ones do under a frozen clock.

CREATE TABLE IF NOT EXISTS sim.tenants (
    tenant_id text COLLATE "C" PRIMARY KEY
);

CREATE TABLE IF NOT EXISTS sim.services (
    tenant_id  text COLLATE "C" NOT NULL REFERENCES sim.tenants ON DELETE CASCADE,
    service_id text COLLATE "C" NOT NULL,
    name       text NOT NULL,
    health     text NOT NULL CHECK (health IN ('HEALTHY', 'DEGRADED', 'DOWN')),
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, service_id)
);

CREATE TABLE IF NOT EXISTS sim.deployments (
    tenant_id   text COLLATE "C" NOT NULL,
    service_id  text COLLATE "C" NOT NULL,
    seq         bigint GENERATED ALWAYS AS IDENTITY,
    version     text NOT NULL,
    deployed_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, service_id, deployed_at, seq),
    FOREIGN KEY (tenant_id, service_id) REFERENCES sim.services ON DELETE CASCADE
);

CREATE TABLE IF NOT EXISTS sim.incidents (
    tenant_id   text COLLATE "C" NOT NULL,
    id          text COLLATE "C" NOT NULL,
    seq         bigint GENERATED ALWAYS AS IDENTITY,
    service_id  text COLLATE "C" NOT NULL,
    title       text NOT NULL,
    severity    text COLLATE "C" NOT NULL CHECK (severity IN ('SEV1', 'SEV2', 'SEV3', 'SEV4')),
    status      text COLLATE "C" NOT NULL
                CHECK (status IN ('OPEN', 'INVESTIGATING', 'MITIGATED', 'RESOLVED')),
    description text,
    created_at  timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, service_id) REFERENCES sim.services ON DELETE CASCADE
);

-- A list with a filter reads the second index once for each combination of service, severity and
-- status that the filter allows. No filter, however rare its matches, has to scan.
CREATE INDEX IF NOT EXISTS incidents_newest ON sim.incidents (tenant_id, created_at, seq);
CREATE INDEX IF NOT EXISTS incidents_newest_of_a_kind
    ON sim.incidents (tenant_id, service_id, severity, status, created_at, seq);

CREATE TABLE IF NOT EXISTS sim.incident_notes (
    tenant_id   text COLLATE "C" NOT NULL,
    incident_id text COLLATE "C" NOT NULL,
    seq         bigint GENERATED ALWAYS AS IDENTITY,
    author      text NOT NULL,
    body        text NOT NULL,
    created_at  timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, incident_id, seq),
    FOREIGN KEY (tenant_id, incident_id) REFERENCES sim.incidents ON DELETE CASCADE
);

-- reply is text because jsonb reorders keys, and a replay is byte for byte. There is no foreign key
-- to tenants, which would make every write of a tenant share a lock on that one row.
CREATE TABLE IF NOT EXISTS sim.idempotency_keys (
    tenant_id    text COLLATE "C" NOT NULL,
    idem_key     text COLLATE "C" NOT NULL,
    request_hash text NOT NULL,
    reply        text NOT NULL,
    PRIMARY KEY (tenant_id, idem_key)
);
