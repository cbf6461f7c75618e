import pytest

from opsim.simulation import CorpusError, KeyLookup, NoSuchKeyError, Simulation

SECRET = "sk-0123456789abcdef"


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

    def unlock(self, pin_code: int, passphrase: bytes, options: list[str]) -> int: ...


@pytest.mark.parametrize(
    ("call", "replayed"),
    [
        (lambda it: it.me(it.login()["access_token"]), {"user": "ada", "links": ["/sessions/***"]}),
        (lambda it: it.usage(SECRET), {"***": 3}),
        (lambda it: it.setting("DB_PASSWORD"), "***"),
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
