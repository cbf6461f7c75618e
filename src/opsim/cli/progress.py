"""What `opsim explore` shows while it searches."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

import click

from opsim.model import History, indented
from opsim.search import Progress

_LINE_EVERY_S = 10


def showing_progress(
    *, is_replay: bool, as_json: bool
) -> contextlib.AbstractContextManager[Progress]:
    def show_output(run: History, *_: int) -> None:
        run.remember_secrets()
        output = indented(run.ending.output, "  | ", max_lines=10_000)
        click.echo(f"The client {run.ending.summary}.\n{output}".rstrip(), err=as_json)

    if is_replay:
        return contextlib.nullcontext(show_output)
    return _progress_bar() if sys.stderr.isatty() else _progress_lines()


@contextlib.contextmanager
def _progress_bar() -> Iterator[Progress]:
    from rich import console, progress

    columns = progress.SpinnerColumn(), progress.BarColumn(), progress.MofNCompleteColumn()
    schedule = progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(
        *columns,
        schedule,
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("runs with no faults", total=None)
        yield lambda run, done, known: bar.update(
            task, completed=done, total=known, description=indented(str(run.schedule), "")[:80]
        )


@contextlib.contextmanager
def _progress_lines() -> Iterator[Progress]:
    """For a log. A thread prints the lines, so that they also come during one slow run."""
    started_s, counts, finished = time.monotonic(), [0, 0], threading.Event()

    def report() -> None:
        while not finished.wait(_LINE_EVERY_S):
            (done, known), elapsed_s = counts, time.monotonic() - started_s
            state = "no schedule done yet"
            if done:
                left_s = elapsed_s / done * (known - done)
                state = f"{done} of {known} schedules, about {left_s:.0f} s left; more may follow"
            click.echo(f"progress: {elapsed_s:.0f} s, {state}", err=True)

    def note(_run: History, done: int, known: int) -> None:
        counts[:] = done, known

    threading.Thread(target=report, name="opsim-progress", daemon=True).start()
    try:
        yield note
    finally:
        finished.set()
