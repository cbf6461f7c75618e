"""Any text to a known recipient gets a receipt. The journal says what was sent."""

import asyncio
from dataclasses import dataclass
from typing import Protocol, TypedDict

from opsim.simulation import Descriptor, Simulation


@dataclass(frozen=True)
class Message:
    recipient: str
    text: str = ""


@dataclass(frozen=True)
class Receipt:
    recipient: str
    channel: str


class Notifier(Protocol):
    async def send(self, message: Message) -> Receipt: ...


class Sending(TypedDict):
    message: Message


def receipt(sending: Sending) -> Receipt:
    recipient = sending["message"].recipient
    return Receipt(recipient, "email" if "@" in recipient else "pager")


SEND = Descriptor("Notifier.send", key="message.recipient", derive=receipt)

if __name__ == "__main__":
    sim = Simulation()
    notifier = sim.double(Notifier)
    SEND.add(sim, {"message": Message("on-call")})
    assert asyncio.run(notifier.send(Message("on-call", "Disk full"))).channel == "pager"
    sends = sim.verify.method("Notifier.send")
    sends.matching(lambda call: "Disk" in call.input["message"].text).was_called(1)
