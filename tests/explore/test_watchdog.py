"""All watchdogs share one thread, and none may spoil it for the others."""

import threading
import time

import pytest

from opsim.clients.ticker import Ticker
from opsim.clients.watchdog import Watchdog


def stops_a_hang():
    watchdog = Watchdog(timeout_s=0.01)
    with watchdog.watching(lambda: None):
        return watchdog.interrupted.wait(5) and watchdog.stop_reason == "no-end"


def test_an_interrupt_that_fails_is_logged_and_leaves_the_others_watched(caplog):
    def refuse():
        raise PermissionError("the process is another user's")

    with Watchdog(timeout_s=0).watching(refuse):
        assert stops_a_hang()
    assert stops_a_hang()
    assert "another user's" in caplog.text


def test_ctrl_c_while_the_thread_ends_leaves_later_runs_watched():
    def join_until_ctrl_c():
        threading.Thread.join(thread)
        raise KeyboardInterrupt

    ticker, ticked = Ticker(), threading.Event()
    ticker.running.__enter__()
    thread = ticker.running.thread
    thread.join = join_until_ctrl_c
    with pytest.raises(KeyboardInterrupt):
        ticker.running.__exit__()
    with ticker.ticking(ticked.set):
        assert ticked.wait(5)


def test_the_stops_of_others_do_not_cut_a_clean_up_short():
    times_s = []
    with Watchdog(timeout_s=0).watching(lambda: times_s.append(time.monotonic())):
        while len(times_s) < 2:
            Watchdog(timeout_s=60).stop("crash")
            time.sleep(0.001)
    assert times_s[1] - times_s[0] >= 0.1
