import uuid
from datetime import UTC, date, datetime

import pytest

from opsim.masking import is_masked, placeholder_for
from opsim.simulation import CorpusError, KeyLookup, NoSuchKeyError, Simulation

SECRET = "sk-0123456789abcdef"
HIDDEN = placeholder_for(SECRET)


class Service:
    def login(self) -> dict:
        return {"access_token": SECRET}

    def me(self, session: str) -> dict:
        return {"user": "ada", "links": [f"/sessions/{session}"]}

    def usage(self, api_key: str) -> dict:
        return {api_key: 3}

    def setting(self, name: str) -> str:
        return SECRET if name.isupper() else "plain"

    def send(self, headers: list[tuple[bytes, bytes]]) -> int:
        return 200

    def get_password(self, user: str) -> str:
        return f"{user}-pw"

    def hire(self, name: str, born: date, salary: int, token: str) -> dict:
        return {"name": name, "salary": salary, "token": token}

    def pay(self, amount: int, reference: uuid.UUID, at: datetime) -> int:
        return amount

    def run(self, argv: list[str]) -> int:
        return 0

    def unlock(self, pin_code: int, passphrase: bytes, options: list[str]) -> int: ...


@pytest.mark.parametrize(
    ("call", "replayed"),
    [
        (
            lambda it: it.me(it.login()["access_token"]),
            {"user": "ada", "links": [f"/sessions/{HIDDEN}"]},
        ),
        (lambda it: it.usage(SECRET), {HIDDEN: 3}),
        (lambda it: it.setting("API_KEY"), HIDDEN),
        (lambda it: it.setting("fencing_token:p-1"), "plain"),
        (lambda it: it.setting("region"), "plain"),
        (lambda it: it.setting("How do I reset a password?"), "plain"),
        (lambda it: it.send([(b"accept", b"*/*"), (b"authorization", SECRET.encode())]), 200),
    ],
)
def test_a_capture_holds_no_secret_and_still_replays(tmp_path, call, replayed):
    with Simulation() as sim:
        sim.capture(file := tmp_path / "c.yaml")
        call(sim.double(Service, real=Service()))
    assert SECRET not in file.read_text()
    sim = Simulation()
    sim.load(file)
    assert call(sim.double(Service)) == replayed


def test_a_captured_command_holds_no_password_and_replays_with_another(tmp_path):
    with Simulation() as sim:
        sim.capture(file := tmp_path / "c.yaml")
        shell = sim.double(Service, real=Service())
        shell.run(["mysql", "-pswordfish"])
        shell.run(["sh", "-c", "redis-cli -a swordfish ping"])
    assert "swordfish" not in file.read_text()
    sim = Simulation()
    sim.load(file)
    assert sim.double(Service).run(["mysql", "-pother"]) == 0
    assert sim.double(Service).run(["sh", "-c", "redis-cli -a other ping"]) == 0


def test_a_miss_does_not_show_a_key_that_is_a_secret():
    sim = Simulation()
    sim.corpus("Service.usage").add(key=SECRET, output={})
    sim.use("Service.usage", KeyLookup("api_key"))
    with pytest.raises(NoSuchKeyError, match=r"key=\S*\*\*\*") as miss:
        sim.double(Service).usage("another")
    assert SECRET not in str(miss.value)


@pytest.mark.parametrize(
    "input", [{"pin_code": SECRET}, {"passphrase": [SECRET]}, {"options": {"token": SECRET}}]
)
def test_an_entry_that_does_not_fit_is_refused_without_quoting_its_secret(input):
    sim = Simulation()
    sim.double(Service)
    with pytest.raises(CorpusError, match=f"input.{next(iter(input))} must be") as refusal:
        sim.corpus("Service.unlock").add(input, 1)
    assert SECRET not in str(refusal.value)


def replaying(file):
    sim = Simulation()
    sim.load(file)
    return sim, sim.double(Service)


def test_a_password_that_one_simulation_got_and_another_used_replays(tmp_path):
    def calls(first, second):
        return second.usage(first.get_password("ada")) and first.get_password("bo")

    with Simulation() as one, Simulation() as other:
        one.capture(file := tmp_path / "c.yaml"), other.capture(file)
        calls(one.double(Service, real=Service()), other.double(Service, real=Service()))
    _, service = replaying(file)
    assert is_masked(calls(service, service))


def test_a_project_names_fields_to_always_and_never_mask(tmp_path):
    hired = "Ada", date(1990, 1, 2), 54321, "Pub7f3A9c1E5b2D4a61"
    with Simulation(always_mask=["name", "born", "salary"], never_mask="token") as sim:
        sim.capture(file := tmp_path / "c.yaml")
        sim.double(Service, real=Service()).hire(*hired)
        with pytest.raises(NoSuchKeyError) as miss:
            sim.double(Service).hire(*hired)
    for text in (file.read_text(), repr(list(sim.journal)), str(miss.value)):
        assert not any(private in text for private in ("Ada", "1990-", "54321"))
        assert hired[3] in text
    again = replaying(file)[1].hire(*hired)
    assert (type(again["salary"]), is_masked(again["name"]), again["token"]) == (
        int,
        True,
        hired[3],
    )


def test_a_recording_answers_a_call_that_differs_only_in_nonces(tmp_path):
    def pay(service, amount, day):
        return service.pay(amount, uuid.UUID(int=day), datetime(2026, 9, day, tzinfo=UTC))

    with Simulation() as sim:
        sim.capture(file := tmp_path / "c.yaml")
        pay(sim.double(Service, real=Service()), 40, 1)
    sim, service = replaying(file)
    with pytest.raises(NoSuchKeyError, match=r"differs in amount  \("):
        pay(service, 41, 2)
    assert pay(service, 40, 2) == 40
    sim.use("Service.pay", KeyLookup())
    with pytest.raises(NoSuchKeyError):
        pay(service, 40, 2)


def test_a_failed_check_hides_a_token_that_another_call_returned():
    class Files:
        def open(self) -> dict:
            return {"token": "Fi7f3A9c1E5b2D4a61Zq"}

        def read(self, path: str) -> None: ...

    sim = Simulation()
    files = sim.double(Files, real=Files())
    files.read(f"/files/{files.open()['token']}")
    with pytest.raises(AssertionError, match=r"path=/files/\*\*\*"):
        sim.verify.method("Files.read").was_never_called()


class Shelf:
    def put(self, thing: str) -> dict:
        return {"receipt": "Rc8d2K7pQ1vX5mZ9t4Lb"}

    def take(self, receipt: str) -> int:
        return 1


def test_a_secret_of_the_environment_is_hidden_under_any_name(tmp_path, monkeypatch):
    monkeypatch.setenv("SHELF_PASSWORD", "numbatlamp")
    with Simulation() as sim:
        sim.capture(file := tmp_path / "c.yaml")
        sim.double(Shelf, real=Shelf()).put("numbatlamp")
        assert "numbat" not in repr(list(sim.journal))
    assert "numbat" not in file.read_text()


def test_a_random_word_that_nothing_explains_is_masked_and_replays(tmp_path):
    def calls(shelf):
        return shelf.take(shelf.put("hat")["receipt"])

    with Simulation() as sim:
        sim.capture(file := tmp_path / "c.yaml")
        calls(sim.double(Shelf, real=Shelf()))
    assert "Rc8d2K" not in file.read_text()
    sim = Simulation()
    sim.load(file)
    assert calls(sim.double(Shelf)) == 1
    with pytest.raises(NoSuchKeyError):
        sim.double(Shelf).take("Other7pQ1vX5mZ9t4Lb2")
