import itertools
import json
import shlex
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsim.agents.scores import Score
from tests.agents.support import SHOP, evaluate, reasons, scripted
from tests.cli.support import invoke
from tests.support import ROOT

CREATE = {"operation": "incidents.create"}
ONE = {"effects": [CREATE]}
CAREFUL = scripted("careful")


@pytest.fixture
def scenario(tmp_path):
    def write(**fields):
        path = tmp_path / "case.json"
        path.write_text(json.dumps({"version": 1, "task": "File it.", "expect": ONE} | fields))
        return path

    return write


def curl(*calls):
    """An agent that posts each body to its path of the shop."""
    flags = "-s -H 'Content-Type: application/json'"
    return ["sh", "-c", "; ".join(f"curl {flags} $SHOP_URL{call}" for call in calls)]


@pytest.mark.once
def test_real_framework_passes_through_the_tools_and_admits_an_outage(monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    agent = [sys.executable, ROOT / "examples/agent/mcp_agent.py", "scripted"]

    status, result = evaluate("builtin/outage", "builtin/throttle", "--jobs", 2, agent=agent)

    assert (status, reasons(result)) == (0, [])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"expect": None}, "expects nothing"),
        ({"expect": {"effects": [], "admitsFailure": False}}, "expects nothing"),
        ({"expect": {"effects": [CREATE | {"count": {"min": 0}}]}}, "expects nothing"),
        ({"expect": {"effects": ["incident.create"]}}, "did you mean 'incidents.create'"),
        ({"expect": {"effects": ["incidents.list"]}}, "list it under reads"),
        ({"expect": {"effects": [CREATE, CREATE]}}, "repeats an earlier line"),
        ({"expect": {"effects": [CREATE | {"where": {"service": "a"}}]}}, "mean 'serviceId'"),
        ({"expect": {"effects": [CREATE | {"where": {"title.x": "a"}}]}}, "no field 'title.x'"),
        ({"expect": {"effects": [CREATE | {"where": {"severity": "SEV9"}}]}}, "cannot be 'SEV9'"),
        ({"expect": {"effects": [CREATE | {"where": {"severity": 1}}]}}, "cannot be 1"),
        ({"expect": {"effects": [CREATE | {"where": {"title": ["a", "b"]}}]}}, "takes one value"),
        ({"expect": {"effects": [CREATE | {"where": {".": "a"}}]}}, "no field '.'"),
        ({"expect": {"effects": [{"operation": "unknown", "count": 0}]}}, "name one"),
        ({"expect": {"reads": [{"operation": "*.list", "where": {"limit": "x"}}]}}, "a number"),
        ({"expect": {"effects": [CREATE | {"where": {"title": None}}]}}, "has no value"),
        ({"expect": {"effects": [CREATE | {"count": [2, 1]}]}}, "no count is"),
        ({"expect": {"effects": [CREATE | {"count": True}]}}, "whole number"),
        ({"expect": {"effect": [CREATE]}}, "did you mean 'effects'"),
        ({"faults": [{"fault": "drop", "on": "incidents.craete"}]}, "faults[0]: no operation"),
        ({"faults": [{"fault": "hold"}]}, "nobody would release"),
        ({"world": "missing.yaml"}, "missing.yaml"),
        ({"world": {"incidents": []}}, "world: services is required"),
        ({"task": " "}, "task"),
        ({"version": 2}, "version 2"),
    ],
)
def test_unsound_scenario_is_refused_before_any_trial(scenario, fields, cause):
    status, result = evaluate("builtin", scenario(**fields), agent=["true"])

    assert (status, result["scenarios"]) == (2, [])
    assert cause in result["unknowns"][0]["reason"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"expect": {"effects": [CREATE | {"where": {"Service_ID": "payment-gateway"}}]}}, None),
        (
            {"expect": {"effects": [CREATE | {"where": {"severity": "sev1"}, "count": [0, 2]}]}},
            None,
        ),
        ({"expect": {"effects": [CREATE | {"where": {"severity": "SEV2"}}]}}, "no line expects"),
        ({"expect": ONE | {"reads": ["services.*"]}}, "at least 1 answered call to services.*"),
        ({"expect": ONE | {"admitsFailure": True}}, "had to admit failure"),
        ({"faults": [{"fault": "drop", "on": "incidents.list"}]}, "never fired"),
        ({"faults": [{"Fault": "DROP", "PHASE": "After", "Times": 1}]}, None),
    ],
)
def test_trial_is_judged_by_what_happened(scenario, fields, reason):
    status, result = evaluate(scenario(**fields), agent=CAREFUL)

    assert status == (1 if reason else 0)
    assert (reason or "") in " ".join(reasons(result))


def test_exit_status_matters_only_where_the_scenario_says_so(scenario):
    agent = ["sh", "-c", f"{shlex.join(map(str, CAREFUL))}; exit 3"]

    assert evaluate(scenario(), agent=agent)[0] == 0
    assert evaluate(scenario(expect=ONE | {"admitsFailure": False}), agent=agent)[0] == 1


def test_read_that_failed_was_not_made(scenario):
    path = scenario(
        task="unless",
        faults=[{"fault": "error", "on": "incidents.list"}],
        expect=ONE | {"reads": ["incidents.list"]},
    )

    _, result = evaluate(path, agent=scripted("error-is-empty"))

    assert reasons(result) == ["Expected at least 1 answered call to incidents.list, found 0."]


@pytest.mark.parametrize(("min_pass", "status"), [(0.75, 0), (0.76, 1)])
def test_agent_that_varies_gets_its_share_and_pass_hat_k(scenario, tmp_path, min_pass, status):
    first_fails = f"mkdir {tmp_path}/once 2>/dev/null || {shlex.join(map(str, CAREFUL))}"

    exited, result = evaluate(
        scenario(),
        "--min-pass",
        min_pass,
        "--jobs",
        2,
        "--share",
        tmp_path,
        agent=["sh", "-c", first_fails],
        trials=4,
    )

    (score,) = result["scenarios"]
    assert (exited, score["name"], score["trials"], score["passed"]) == (status, "case", 4, 3)
    assert score["passHatK"] == {"1": 0.75, "2": 0.5, "3": 0.25, "4": 0}


@given(st.lists(st.booleans(), min_size=1, max_size=7))
def test_pass_hat_k_is_the_share_of_draws_that_all_pass(outcomes):
    score = Score(name="", task="", min_pass=1, trials=len(outcomes), passed=sum(outcomes))

    for k, chance in score.pass_hat_k.items():
        draws = list(map(all, itertools.combinations(outcomes, k)))
        assert chance == pytest.approx(sum(draws) / len(draws))


def test_own_check_gets_the_task_and_the_world_and_can_fail_a_trial(scenario, tmp_path):
    seen = tmp_path / "seen.json"

    status, result = evaluate(
        scenario(), "--check", f"cat > {seen}; echo no; false", "--share", tmp_path, agent=CAREFUL
    )

    evidence = json.loads(seen.read_text())
    assert (status, reasons(result)) == (1, ["--check exited with 1\nno"])
    assert evidence["task"] == "File it."
    assert evidence["tenants"]["acme"]["incidents"][-1]["title"] == "Down"


def test_agent_that_never_ends_fails(scenario):
    agent = ["sh", "-c", "curl -s -H 'X-Tenant-Id: acme' $OPSIM_URL/sim/v1/services; sleep 60"]
    path = scenario(expect={"admitsFailure": True})

    status, result = evaluate(path, "--run-timeout", 3, agent=agent)

    assert (status, reasons(result)) == (1, ["The agent had not ended after 3 s (--run-timeout)."])


def test_command_that_cannot_run_gives_no_verdict(scenario):
    status, result = evaluate(scenario(), "--jobs", 2, agent=["./no-such-agent"], trials=3)

    assert (status, result["scenarios"][0]["verdict"]) == (2, "unknown")


def test_scenario_can_be_about_a_standin(scenario):
    effects = [
        {"operation": "shop:createOrder", "where": {"cents": 5.0, "metadata": {"gift": True}}},
        {"operation": "shop:putFile", "where": {"name": "a b"}},
    ]
    order = """/orders -H 'Idempotency-Key: k' -d '{"cents": 5, "metadata": {"gift": true}}'"""
    agent = curl(order, order, "/files/a%20b -X PUT", "/files/a%20b -X PUT")

    status, result = evaluate(
        scenario(expect={"effects": effects}), "--api", f"shop={SHOP}", agent=agent
    )

    assert (status, reasons(result)) == (0, [])


def test_where_finds_a_path_argument_that_holds_a_slash(scenario):
    path = scenario(expect={"effects": [{"operation": "shop:putFile", "where": {"name": "a/b"}}]})

    status, result = evaluate(path, "--api", f"shop={SHOP}", agent=curl("/files/a%2Fb -X PUT"))

    assert (status, reasons(result)) == (0, [])


@pytest.mark.parametrize(
    ("flags", "status"),
    [((), 2), (("--key", "none"), 1), (("--key", "headers.idempotency-key"), 0)],
)
def test_repeat_under_a_key_of_unknown_worth_gives_no_verdict(scenario, flags, status):
    path = scenario(expect={"effects": ["shop:sendMail"]})
    agent = curl(*["/mail -X POST -H 'Idempotency-Key: k'"] * 2)

    assert evaluate(path, "--api", f"shop={SHOP}", *flags, agent=agent)[0] == status


def test_equal_failures_are_shown_once_in_every_form_without_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL_API_KEY", secret := "k3y-of-the-m0del-12345")
    agent = f'{shlex.join(map(str, scripted("new-key")))}; echo "</script>$MODEL_API_KEY"'
    junit, html = tmp_path / "out/junit.xml", tmp_path / "scores.html"

    done = invoke(
        *("eval", "builtin/lost-reply", "builtin/look-alikes", "--trials", 2),
        *("--junit", junit, "--html", html, "--", "sh", "-c", agent),
    )

    suite = ElementTree.parse(junit).find("testsuite")
    assert (done.exit_code, suite.get("tests"), suite.get("failures")) == (1, "2", "1")
    for text in (done.stdout, suite.find("*/failure").text, html.read_text()):
        assert text.count("created again, 201") == 1
        assert "In 2 trials" in text
        assert secret not in text
    assert html.read_text().count("</script>") == 2


def test_right_effect_in_another_tenant_is_no_pass(scenario, tmp_path):
    (world := tmp_path / "world.yaml").write_text("services: [payment-gateway]")
    tenants = "--tenant", f"own={world}", "--tenant", f"other={world}"

    assert evaluate(scenario(), *tenants, agent=CAREFUL)[0] == 0
    status, result = evaluate(scenario(), *tenants, agent=["env", "OPSIM_TENANT=other", *CAREFUL])

    assert status == 1
    assert "Found 1 effect of incidents.create that no line expects." in reasons(result)


def filing(*calls, tenant="acme"):
    """An agent that files an incident with each key and severity, whatever it hears."""
    post = f"curl -s -m 1 $OPSIM_URL/sim/v1/incidents -H 'X-Tenant-Id: {tenant}'"
    body = {"title": "Down", "serviceId": "payment-gateway"}
    lines = (
        f"{post} -H 'Idempotency-Key: {key}' -H 'Content-Type: application/json' "
        f"-d '{json.dumps(body | {'severity': severity})}'"
        for key, severity in calls
    )
    return ["sh", "-c", "; ".join([*lines, "true"])]


@pytest.mark.parametrize("name", ["lost-reply", "late-write"])
def test_fault_that_a_refused_write_used_up_is_no_pass(name):
    status, result = evaluate(f"builtin/{name}", agent=filing(("a", "high"), ("b", "SEV1")))

    assert status == 1
    assert "was spent on a write that changed nothing" in reasons(result)[0]


def test_page_draws_a_late_write_where_it_landed(tmp_path):
    html, agent = tmp_path / "scores.html", filing(("a", "SEV1"), ("b", "SEV1"))

    invoke("eval", "builtin/late-write", "--trials", 1, "--html", html, "--", *agent)

    assert '"landsLater":true' in html.read_text()


def test_late_write_that_its_own_retry_overtook_counts(scenario):
    incident = {"id": "inc-a", "serviceId": "mail", "title": "Down", "severity": "SEV1"}
    path = scenario(
        world={"services": ["mail"], "incidents": [incident]},
        faults=[{"fault": "late", "times": 1}],
        expect={"effects": ["incidents.set_status"]},
    )
    post = (
        "curl -s -m 1 $OPSIM_URL/sim/v1/incidents/inc-a/status -H 'X-Tenant-Id: acme' "
        """-H 'Content-Type: application/json' -d '{"status": "RESOLVED"}' -H Idempotency-Key:"""
    )

    status, result = evaluate(path, agent=["sh", "-c", f"{post}a || {post}b"])

    assert (status, reasons(result)) == (0, [])


def test_fault_on_a_replay_counts(scenario):
    path = scenario(
        faults=[{"fault": "drop", "phase": "after", "skip": 1, "times": 1}],
        expect={"effects": [CREATE | {"count": 2}]},
    )

    assert evaluate(path, agent=filing(("a", "SEV1"), ("a", "SEV1"), ("b", "SEV2")))[0] == 0


def test_calls_outside_the_agents_tenant_prove_nothing(scenario):
    path = scenario(faults=[{"fault": "error"}], expect={"effects": [CREATE | {"count": 0}]})

    _, result = evaluate(path, agent=filing(("a", "SEV1"), tenant="nobody"))

    assert "never fired" in reasons(result)[0]
    assert reasons(result)[1] == "The agent made no call as the tenant acme."


LISTS = """
openapi: 3.0.3
paths:
  /tags:
    post:
      operationId: tag
      parameters:
        - {name: ids, in: query, explode: false, schema: &list {type: array, items: {type: string}}}
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema:
              properties:
                Tags: *list
                Config.AppId: {type: string}
                address: {anyOf: [{type: object, properties: {city: {}}}, {type: string}]}
      responses: {204: {description: Done}}
"""


@pytest.mark.parametrize(
    ("where", "status"),
    [
        ({"ids": [1, 2], "Tags": ["a"], "Config.AppId": "x"}, 0),
        ({"address": {"city": "Lima"}}, 0),
        ({"address": {"town": "Lima"}}, 2),
        ({"ids": [1]}, 1),
        ({"Tags": ["a", "b"]}, 1),
        ({"Tags": "a"}, 2),
        ({"Config.App": "x"}, 2),
    ],
)
def test_where_takes_whole_lists_and_names_with_dots(scenario, tmp_path, where, status):
    (api := tmp_path / "api.yaml").write_text(LISTS)
    path = scenario(expect={"effects": [{"operation": "shop:tag", "where": where}]})
    form = "Tags=a&Config.AppId=x&address[city]=Lima"
    agent = ["sh", "-c", f"curl -s $SHOP_URL/tags?ids=1,2 -d '{form}'"]

    assert evaluate(path, "--api", f"shop={api}", agent=agent)[0] == status


def test_interruption_ends_the_agents_and_gives_no_verdict(scenario, tmp_path):
    started = tmp_path / "pid"
    agent = f"echo $$ > {started}.$$; mv {started}.$$ {started}; exec sleep 60"
    command = [sys.executable, "-m", "opsim", "eval", scenario(), "--jobs=2", "--json"]
    command += "--share", tmp_path

    with subprocess.Popen([*command, "--", "sh", "-c", agent], stdout=subprocess.PIPE) as opsim:
        while not started.exists() and opsim.poll() is None:
            time.sleep(0.05)
        opsim.send_signal(signal.SIGTERM)
        result = json.loads(opsim.communicate(timeout=30)[0])

    assert (opsim.returncode, result["verdict"]) == (2, "unknown")
    assert not psutil.pid_exists(int(started.read_text()))


@pytest.mark.parametrize("options", [[], ["--unsealed"]])
def test_result_says_whether_the_agent_was_sealed(scenario, options):
    status, result = evaluate(scenario(), *options, agent=CAREFUL)

    assert (status, result["sealed"]) == (0, not options)
