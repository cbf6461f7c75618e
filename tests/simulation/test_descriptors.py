import uuid

import pytest

from opsim.simulation import Descriptor, NoSuchKeyError, RecordedReplay, Simulation, llm_descriptor


class Chat:
    def complete(
        self, messages: list[dict[str, str]], model: str = "small", heat: float = 0
    ) -> str:
        return f"{len(messages)} seen"


def ticket(at, subject="disk"):
    return [{"role": "user", "content": f"Ticket {uuid.uuid4()} at {at}: {subject}"}]


def test_a_descriptor_gives_the_key_and_derives_outputs_from_typed_inputs():
    sim = Simulation()
    chat = sim.double(Chat)
    by_model = Descriptor("Chat.complete", "model", lambda input: f"from {input['model']}")
    by_model.add(sim, {})
    by_model.add(sim, {"model": "large"}, "given")
    assert (chat.complete([]), chat.complete([], "large")) == ("from small", "given")
    with pytest.raises(NoSuchKeyError):
        chat.complete([], "other")


@pytest.mark.parametrize("prompts", [(), ("messages",)])
def test_llm_calls_are_keyed_on_prompts_without_uuids_and_timestamps(prompts):
    sim = Simulation()
    chat = sim.double(Chat)
    sim.use("Chat.complete", RecordedReplay())
    corpus = sim.describe(llm_descriptor("Chat.complete", *prompts))
    corpus.add({"messages": ticket("2026-09-01T00:00:00Z")}, "free some space")
    with pytest.raises(NoSuchKeyError):
        chat.complete(ticket("2026-09-01T00:00:00Z", "network"))
    assert chat.complete(ticket("2027-01-02 03:04:05.678+01:00"), "large", 1) == "free some space"


def test_a_captured_llm_call_replays_with_other_uuids(tmp_path):
    llm = llm_descriptor("Chat.complete")
    with Simulation() as sim:
        sim.capture(tmp_path / "llm.yaml")
        sim.describe(llm)
        sim.double(Chat, real=Chat()).complete(ticket("2026-09-01T00:00Z"))
    sim = Simulation()
    sim.load(tmp_path / "llm.yaml")
    sim.describe(llm)
    assert sim.double(Chat).complete(ticket("2026-10-01T00:00Z")) == "1 seen"
