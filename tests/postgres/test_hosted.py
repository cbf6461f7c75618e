"""PostgreSQL as providers run it: behind a real PgBouncer, over TLS, and out of disk."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
import trustme

from opsim.postgres import PostgresError, migrations, start_server
from opsim.postgres.migrations import connect, migrate
from opsim.postgres.programs import program_folders
from tests.postgres.support import query
from tests.support import ACME, Served, eventually, needs_local_postgres, run

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
needs_pgbouncer = pytest.mark.skipif(not PGBOUNCER, reason="not installed: pgbouncer")


@contextlib.contextmanager
def pgbouncer(database, authority=None, **settings):
    """Yield the URL of `database` behind a PgBouncer that has its defaults but for `settings`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = " ".join(f"{k}={v}" for k, v in database.parameters.items() if k != "sslmode")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "users").write_text('"sim" "hunter2"\n')
        settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
        settings |= {"auth_type": "scram-sha-256", "auth_file": folder / "users"}
        if authority:
            pem = folder / "server.pem"
            authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem)
            settings |= {"client_tls_key_file": pem, "client_tls_cert_file": pem}
            settings |= {"client_tls_sslmode": "require"}
        lines = ["[databases]", f"ops = {server}", "[pgbouncer]"]
        lines += [f"{key} = {value}" for key, value in settings.items()]
        (folder / "ini").write_text("\n".join(lines))
        user = ["-u", "nobody"] if os.geteuid() == 0 else []
        with subprocess.Popen([PGBOUNCER, "-q", *user, folder / "ini"]) as process:
            try:
                eventually(lambda: is_listening(port))
                yield f"postgresql://sim:hunter2@localhost:{port}/ops"
            finally:
                process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@needs_pgbouncer
@pytest.mark.parametrize(
    "settings",
    [
        {"pool_mode": "session"},
        {"pool_mode": "transaction", "default_pool_size": 3, "server_round_robin": 1},
    ],
    ids=lambda settings: settings["pool_mode"],
)
def test_two_processes_write_exactly_once_behind_pgbouncer(database, settings):
    with pgbouncer(database, **settings) as url, contextlib.ExitStack() as stack:
        both = [stack.enter_context(Served(env={"SIM_DB_URL": url}, wait=False)) for _ in "ab"]
        for served in both:
            served.wait()
        with ThreadPoolExecutor(8) as threads:
            replies = list(threads.map(lambda n: both[n % 2].create(f"k-{n // 4}"), range(120)))
        assert sorted(reply.status_code for reply in replies) == [200] * 90 + [201] * 30
        served = both[0]
        incident = f"/sim/v1/incidents/{replies[0].json()['id']}"
        assert served.post(f"{incident}/notes", headers=ACME, json={"author": "a", "body": "b"}).ok
        assert served.get("/sim/v1/incidents?severity=SEV2", headers=ACME).ok
        world = served.get("/sim/admin/tenants/acme").json()
        assert len(world["incidents"]) == 33
        assert served.put("/sim/admin/tenants/copy", json=world).json() == world
        assert served.post("/sim/admin/reset").ok
        assert served.get("/actuator/health").ok
        assert query(database, "SELECT pid FROM pg_locks WHERE locktype = 'advisory'") == []


@needs_pgbouncer
def test_nothing_is_left_on_a_connection_that_others_share(database):
    left = """SELECT name FROM pg_settings WHERE source = 'session'
        AND name NOT IN ('application_name', 'client_encoding')
        UNION ALL SELECT name FROM pg_prepared_statements"""
    with (
        pgbouncer(database, pool_mode="transaction", default_pool_size=1) as url,
        Served(env={"SIM_DB_URL": url}) as served,
    ):
        assert served.create().status_code == 201
        assert served.post("/sim/admin/reset").ok
        with psycopg.connect(url) as other:
            assert other.execute(left).fetchall() == []


@needs_pgbouncer
def test_system_authorities_are_trusted_for_the_named_host_only(database, tmp_path):
    authority, trusted = trustme.CA(), tmp_path / "authorities.pem"
    authority.cert_pem.write_to_path(trusted)
    with pgbouncer(database, authority) as url:
        env = {"SIM_DB_URL": f"{url}?sslrootcert=system", "SSL_CERT_FILE": str(trusted)}
        with Served(env=env) as served:
            assert served.create().status_code == 201
        misnamed = env | {"SIM_DB_URL": env["SIM_DB_URL"].replace("localhost", "127.0.0.1")}
        assert "does not match host name" in run("opsim", "--port", 0, env=misnamed).stderr
        trustme.CA().cert_pem.write_to_path(trusted)
        assert "certificate verify failed" in run("opsim", "--port", 0, env=env).stderr


@needs_local_postgres
def test_channel_binding_is_accepted(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with start_server(tmp_path) as server:
        query(server.database(), "SET password_encryption = 'scram-sha-256'; "
              "ALTER ROLE opsim PASSWORD 'hunter2'")  # fmt: skip
    data = tmp_path / "pgdata"
    pem = data / "server.pem"
    trustme.CA().issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem)
    pem.chmod(0o600)
    (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
    with tempfile.TemporaryDirectory() as folder:  # where `nobody` can reach it
        data = shutil.copytree(data, folder, dirs_exist_ok=True)
        user = "nobody" if os.geteuid() == 0 else None
        for path in [data, *Path(data).rglob("*")] if user else ():
            shutil.chown(path, user)
        options = [f"--port={port}", "--listen_addresses=127.0.0.1", "--unix_socket_directories="]
        options += ["--ssl=on", "--ssl_cert_file=server.pem", "--ssl_key_file=server.pem"]
        command = [next(program_folders()) / "postgres", "-D", data, *options]
        with subprocess.Popen(command, user=user, cwd="/") as postgres:
            try:
                eventually(lambda: is_listening(port))
                eventually(lambda: "ready" in Path(data, "postmaster.pid").read_text())
                url = f"postgresql://opsim:hunter2@127.0.0.1:{port}/postgres"
                url += "?sslmode=require&channel_binding=require"
                with Served(env={"SIM_DB_URL": url}) as served:
                    assert served.create().status_code == 201
            finally:
                postgres.terminate()


def test_server_whose_first_query_fails_is_never_announced(database):
    migrate(database)
    query(database, "DROP TABLE sim.tenants CASCADE")
    done = run("opsim", "--port", 0, env={"SIM_DB_URL": database.url()})
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert 'relation "sim.tenants" does not exist' in done.stderr


def test_start_does_not_wait_for_ever_on_a_lock_that_was_left(database, monkeypatch):
    monkeypatch.setattr(migrations, "_LOCK_WAIT_S", 0.1)
    with connect(database) as holder:
        holder.execute("SELECT pg_advisory_lock(%s)", [migrations._LOCK])
        with pytest.raises(PostgresError, match="another session has held its lock"):
            migrate(database)


FILL_THE_DISK = """
    CREATE FUNCTION full_for_rows() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
    CREATE FUNCTION full_for_tables() RETURNS event_trigger LANGUAGE plpgsql AS
        $$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
    CREATE TRIGGER no_space BEFORE INSERT ON sim.incidents EXECUTE FUNCTION full_for_rows();
    CREATE EVENT TRIGGER no_space ON ddl_command_start WHEN TAG IN ('CREATE TABLE AS')
        EXECUTE FUNCTION full_for_tables();
"""


def test_full_disk_is_logged_and_health_is_down_until_there_is_room(database):
    with Served(env={"SIM_DB_URL": database.url()}) as served:
        query(database, FILL_THE_DISK)
        assert [served.create().status_code for _ in range(3)] == [503] * 3
        assert served.get("/sim/v1/services", headers=ACME).ok
        assert served.get("/actuator/health").json()["status"] == "DOWN"
        assert served.stderr.count("No space left on device") == 1
        query(database, "DROP FUNCTION full_for_rows, full_for_tables CASCADE")
        assert served.get("/actuator/health").json()["status"] == "UP"
        assert served.create().status_code == 201
