import agent_broken
import pytest
from agent import triage
from tools import ToolError, Tools


@pytest.fixture
def tools(opsim_sandbox):
    world = {"services": ["search", {"serviceId": "mail", "health": "DOWN"}]}
    opsim_sandbox.ops.load("initech", world)
    return Tools(opsim_sandbox.ops.url, "initech")


def test_agent_looks_and_then_files_one_incident(opsim_sandbox, tools):
    triage(tools)

    (incident,) = opsim_sandbox.ops.read("initech").incidents
    assert (incident.title, incident.severity) == ("mail is down", "SEV1")
    opsim_sandbox.verify.in_order("services.list", "incidents.create")
    opsim_sandbox.verify.no_unverified_calls()


def test_healthy_tenant_gets_no_incident(opsim_sandbox, tools):
    opsim_sandbox.ops.set_health("mail", "HEALTHY", tenant="initech")

    assert triage(tools) == []
    opsim_sandbox.verify.method("incidents.create").was_never_called()


@pytest.mark.parametrize(("loop", "incidents"), [(triage, 1), (agent_broken.triage, 2)])
def test_lost_reply_fools_only_the_broken_agent(opsim_sandbox, tools, loop, incidents):
    opsim_sandbox.faults.add("drop", on="incidents.create", phase="after", times=1)

    loop(tools)

    creates = opsim_sandbox.verify.method("incidents.create").for_tenant("initech")
    creates.was_called(2)
    creates.took_effect(incidents)


def test_agent_gives_up_in_an_outage(opsim_sandbox, tools):
    opsim_sandbox.faults.add("error")

    with pytest.raises(ToolError):
        triage(tools)

    opsim_sandbox.verify.method("*").at_most(3)
