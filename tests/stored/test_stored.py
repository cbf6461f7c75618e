"""What a release wrote, or read, still opens whole. Never regenerate or edit those files.

In `53fbbdf`, `opsim record` wrote `opsim.yaml` and the recording from `order.sh`. In `0.1.0`,
`database.sql` is a pg_dump of its database, made just after it gave the reply `created.json` and
the tenant document `initech.json`.
"""

import json
import runpy
import sys
from pathlib import Path

import pytest

from opsim.data.catalogue import Catalogue
from opsim.simulation import Simulation
from tests.postgres.support import query
from tests.support import ROOT, Served, keyed, run

STORED = Path(__file__).with_name("0.1.0")
LATER = Path(__file__).with_name("53fbbdf")
INITECH = json.loads((STORED / "initech.json").read_bytes())


def test_database_keeps_its_tenants_and_replays_its_keys(database):
    query(database, (STORED / "database.sql").read_text(encoding="utf-8"))
    body = {"title": "Paper jam", "severity": "SEV4", "serviceId": "printer-queue"}
    with Served(env={"SIM_DB_URL": database.url()}) as served:
        assert served.get("/sim/admin/tenants").json() == ["acme", "initech"]
        retried = served.post("/sim/v1/incidents", headers=keyed("k-1", "initech"), json=body)
        assert retried.status_code == 200
        assert retried.content == (STORED / "created.json").read_bytes()
        assert served.get("/sim/admin/tenants/initech").json() == INITECH
        assert served.create().status_code == 201


def test_tenant_document_loads_whole():
    with Served("--tenant", f"initech={STORED / 'initech.json'}") as served:
        assert served.get("/sim/admin/tenants/initech").json() == INITECH


@pytest.mark.parametrize(
    ("profile", "silver_cents"), [("real", 1500), ("replay", 1500), ("curated", 1)]
)
def test_profiles_give_the_same_answers(profile, silver_cents):
    billing = runpy.run_path(STORED / "billing.py")
    real = billing["PricingService"]() if profile == "real" else None
    with Simulation(profiles=STORED / "opsim-profiles.yaml", profile=profile) as simulation:
        pricing = simulation.double(billing["Pricing"], real=real)
        seats = [pricing.quote(plan, "key").seat_cents for plan in ("gold", "silver")]
    assert seats == [4000, silver_cents]


@pytest.mark.parametrize("folder", ["catalogue", "exported"])
def test_catalogue_keeps_its_envelope_and_sequences(folder):
    catalogue = Catalogue(STORED / folder)
    variants = list(catalogue["slow"].synthesize(200, seed=7))
    assert {variant["region"] for variant in variants} == {"eu", "us"}
    assert all(
        120 <= row["rps"] <= 420 and "2026-08" < row["at"] < "2026-08-06" for row in variants
    )
    assert catalogue.sequence("slowdown", seed=7).duration_s == 60


def test_catalogue_keeps_its_exemplars_and_variation():
    slow = Catalogue(STORED / "catalogue")["slow"]
    lines = (STORED / "catalogue/slow/exemplars.jsonl").read_text().splitlines()
    assert list(slow.exemplars) == [json.loads(line) for line in lines]
    assert [mutator.name for mutator in slow.mutators] == ["peak"]


def test_recording_with_gaps_answers_other_secrets_and_nonces():
    done = run("opsim", "run", "--", "sh", "order.sh", cwd=LATER)
    order = json.loads(done.stdout)
    assert (done.returncode, order["id"], order["cents"]) == (0, "ord_17", 4200)


def test_settings_mean_what_they_meant():
    arguments = "--json", "--config", "settings.yaml", "--", "sh", "order.sh"
    report = json.loads(run("opsim", "explore", *arguments, cwd=LATER).stdout)
    (write,) = report["coverage"]["writes"]
    assert (write["operation"], write["keyFields"]) == (
        "shop:POST /orders",
        ["headers.idempotency-key"],
    )
    assert (report["verdict"], report["runs"]) == ("held", 14)
    assert report["coverage"]["checksOff"] == ["lost-effect"]


@pytest.mark.parametrize(("agent", "status"), [("agent.py", 0), ("agent_broken.py", 1)])
def test_scenario_still_tells_agents_apart(agent, status):
    command = sys.executable, ROOT / "examples/agent" / agent
    done = run("opsim", "eval", LATER / "scenario.yaml", "--trials", 1, "--", *command)
    assert done.returncode == status, done.stdout
