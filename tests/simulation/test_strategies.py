from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsim.corpus import Field
from opsim.simulation import (
    CorpusError,
    KeyLookup,
    MissError,
    NearestMatch,
    NoSuchKeyError,
    Random,
    RecordedReplay,
    Responder,
    Sequential,
    UsedUpError,
)


def asker(strategy, *entries, seed=0):
    """No interface here: this is how the stand-in uses a corpus."""
    responder = Responder(seed)
    responder.use("POST /quotes", strategy)
    for input, output, *tenant in entries:
        responder.corpus("POST /quotes").add(input, output, tenant=tenant[0] if tenant else None)

    def ask(input=None, tenant=None):
        return responder.answer("POST /quotes", input or {}, tenant).output

    ask.responder, ask.corpus = responder, responder.corpus("POST /quotes")
    return ask


@pytest.mark.parametrize(("at_end", "answers"), [("wrap", "ababa"), ("repeat", "abbbb")])
def test_sequential_goes_on_past_the_end_as_told(at_end, answers):
    ask = asker(Sequential(at_end), ({}, "a"), ({}, "b"))
    assert "".join(ask() for _ in range(5)) == answers


def test_an_entry_added_after_the_end_is_not_skipped():
    ask = asker(Sequential(), ({}, "a"))
    ask()
    with pytest.raises(UsedUpError):
        ask()
    ask.corpus.add({}, "b")
    assert ask() == "b"


def test_each_tenant_has_its_own_cursor():
    ask = asker(Sequential("repeat"), ({}, "a"), ({}, "b"))
    assert [ask(tenant=tenant) for tenant in "xyx"] == ["a", "a", "b"]


def test_key_lookup_prefers_the_tenants_own_entry_and_then_the_latest():
    ask = asker(KeyLookup(), ({"a": 1}, "own", "acme"), ({"a": 1}, "old"), ({"a": 1}, "new"))
    assert (ask({"a": 1}, "acme"), ask({"a": 1}, "globex")) == ("own", "new")


def test_a_key_is_dotted_paths_or_a_function():
    entry = {"body": {"plan": "Gold", "items": [{"id": 1}]}, "query": {}}, 40
    call = {"body": {"plan": "Gold", "items": [{"id": 1}, {"id": 2}]}, "query": {"x": "1"}}
    assert asker(KeyLookup("body.plan", "body.items.0.id"), entry)(call) == 40
    ask = asker(KeyLookup(lambda input: input["body"]["plan"].lower()), entry)
    assert ask({"body": {"plan": "GOLD"}}) == 40


def test_a_stated_key_stands_in_for_the_input():
    ask = asker(KeyLookup("plan"))
    ask.corpus.add(key="gold", output=40)
    assert ask({"plan": "gold", "seats": 2}) == 40


def test_a_misspelt_path_does_not_make_every_call_match():
    ask = asker(KeyLookup("body.plna"), ({"body": {"plan": "gold"}}, 40))
    with pytest.raises(CorpusError, match=r"body\.plna"):
        ask({"body": {"plan": "silver"}})


def test_random_is_uniform_and_decided_by_the_seed():
    def draws(seed):
        ask = asker(Random(), *[({}, letter) for letter in "abcd"], seed=seed)
        return [ask() for _ in range(2000)]

    assert draws(1) == draws(1) != draws(2)
    counts = Counter(draws(1))
    assert all(420 < counts[letter] < 580 for letter in "abcd")


def test_recorded_replay_keeps_a_cursor_for_each_key():
    ask = asker(RecordedReplay("id"), ({"id": 1}, "new"), ({"id": 2}, "x"), ({"id": 1}, "done"))
    assert [ask({"id": id}) for id in (1, 2, 1)] == ["new", "x", "done"]
    with pytest.raises(UsedUpError, match="its 2 entries"):
        ask({"id": 1})
    with pytest.raises(NoSuchKeyError):
        ask({"id": 3})


def test_nearest_match_weighs_fields_and_gives_ties_to_the_earliest():
    strategy = NearestMatch(Field("text", "substring", 3), Field("size", "numeric"), threshold=0.8)
    ask = asker(
        strategy,
        ({"text": "disk full", "size": 10}, "small"),
        ({"text": "disk full", "size": 100}, "large"),
        ({"text": "disk full", "size": 100}, "tied"),
    )
    assert ask({"text": "The DISK FULL alarm", "size": 90}) == "large"
    assert ask({"text": "disk", "size": 12}) == "small"
    with pytest.raises(NoSuchKeyError, match=r"best score is 0\.25, below 0\.8"):
        ask({"text": "", "size": 100})


def test_nearest_match_takes_a_function_and_checks_its_score():
    entries = ({"n": 1}, "odd"), ({"n": 2}, "even")
    assert (
        asker(NearestMatch(Field("n", lambda a, b: a % 2 == b % 2)), *entries)({"n": 8}) == "even"
    )
    with pytest.raises(ValueError, match="from 0 to 1"):
        asker(NearestMatch(Field("n", lambda a, b: a + b)), *entries)({"n": 8})


def test_a_users_strategy_is_one_small_class():
    class Newest:
        def pick(self, lookup):
            return lookup.entries[-1] if lookup.entries else None

    assert asker(Newest(), ({}, "a"), ({}, "b"), ({}, "c", "acme"))() == "b"
    with pytest.raises(NoSuchKeyError):
        asker(Newest())()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Sequential("loop"),
        lambda: KeyLookup("a", len),
        lambda: NearestMatch(),
        lambda: NearestMatch("a", threshold=2),
        lambda: Field("a", "fuzzy"),
        lambda: asker(Random),
    ],
)
def test_a_strategy_that_makes_no_sense_is_refused(make):
    with pytest.raises((TypeError, ValueError)):
        make()


tenants = st.sampled_from([None, "a", "b"])
calls = st.lists(st.tuples(st.integers(0, 2), tenants), max_size=12)
strategies = [Sequential("wrap"), KeyLookup(), Random(), RecordedReplay("n"), NearestMatch("n")]


@given(st.sampled_from(strategies), calls, calls)
def test_no_strategy_gives_one_tenant_anothers_entry(strategy, entries, asked):
    ask = asker(strategy, *[({"n": n}, owner, owner) for n, owner in entries])
    for n, tenant in asked:
        try:
            owner = ask({"n": n}, tenant)
        except MissError:
            continue
        assert owner in (None, tenant)


def test_a_method_given_in_place_of_its_name_is_refused_with_the_name():
    with pytest.raises(TypeError, match=r"such as 'Responder\.load'"):
        Responder().corpus(Responder.load)
    with pytest.raises(TypeError, match=r"such as 'Responder\.load'"):
        Responder().use(Responder.load, KeyLookup())
