import threading
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from opsim.journal import Journal
from opsim.model import matches
from opsim.values import snapshot


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60))))
def test_journal_keeps_the_newest_within_both_bounds_and_counts_the_rest(sizes):
    journal = Journal(max_entries=5, max_bytes=100)
    for asked, answered in sizes:
        call = journal.begin("op", None, dict, size_bytes=asked)
        journal.finish(call, None, size_bytes=answered)
    kept = [entry.seq for entry in journal]
    assert kept == list(range(journal.evicted + 1, len(sizes) + 1))
    assert len(kept) <= 5
    assert sum(sum(sizes[seq - 1]) for seq in kept) <= 100


def test_threads_never_share_a_number():
    journal = Journal()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: journal.begin("op", None, dict), range(2000)))
    assert [entry.seq for entry in journal] == list(range(1, 2001))


def test_call_that_ends_after_a_clear_stays_out():
    journal = Journal(max_bytes=10)
    old = journal.begin("op", "acme", dict)
    journal.begin("op", "globex", dict)
    journal.clear("acme")
    journal.finish(old, None, size_bytes=100)
    assert ([entry.tenant for entry in journal], journal.evicted) == (["globex"], 0)


def test_snapshot_copies_around_what_cannot_be_copied():
    lock, items = threading.Lock(), [1]
    copy = snapshot({"lock": lock, "items": items})
    items.append(2)
    assert copy == {"lock": lock, "items": [1]}


def test_only_the_star_and_empty_braces_are_special_in_a_glob():
    assert matches("GET /a/{}/b", "GET /a/7/b")
    assert not matches("GET /a/{}", "GET /a/7/b")
    assert matches("GET /a/{id}*", "GET /a/{id}/b")
    assert matches("*.c*e", "incidents.create")
    assert not matches("a.[bc]*", "a.b")
    assert not matches("*a" * 50 + "b", "a" * 200)
