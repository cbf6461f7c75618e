"""Interleaved rounds, and their medians, spreads and ratios."""

import argparse
import statistics
import sys

import attrs


def spread(values):
    digits = 0 if min(values) >= 100 else 2
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def ratios(ours, theirs):
    """Round by round: the machine's speed drifts, but little within one round."""
    return [one / other for one, other in zip(ours, theirs, strict=True)]


@attrs.define
class Scoreboard:
    rounds: int
    seconds: int
    missed: list = attrs.field(factory=list)

    def interleave(self, contenders):
        """Call each contender once a round, starting with another each time."""
        names, results = list(contenders), {name: [] for name in contenders}
        for turn in range(self.rounds):
            first = turn % len(names)
            for name in names[first:] + names[:first]:
                results[name].append(contenders[name]())
        return results

    def race(self, contenders):
        """Load pairs of a server and a request. Gives their rates and their 99th percentiles."""
        results = self.interleave(
            {
                name: lambda server=server, request=request: server.load(request, self.seconds)
                for name, (server, request) in contenders.items()
            }
        )
        rates, p99s = (
            {name: [r[n] for r in rounds] for name, rounds in results.items()} for n in (0, 1)
        )
        for name in contenders:
            print(f"  {name:44} {spread(rates[name]):>28} /s   p99 {spread(p99s[name])} ms")
        return rates, p99s

    def show(self, name, values, unit=""):
        print(f"  {name:44} {spread(values):>28} {unit}")

    def target(self, name, values, *, at_least=None, at_most=None):
        median = statistics.median(values)
        met = median >= at_least if at_most is None else median <= at_most
        bound = f"at least {at_least}" if at_most is None else f"at most {at_most}"
        print(f"  {'met   ' if met else 'MISSED'} {name}: {spread(values)}, wanted {bound}")
        if not met:
            self.missed.append(name)


def run_scenarios(description, scenarios, measure, parser=None):
    """A benchmark's command line. `parser` has its own arguments. Returns the exit status."""
    parser = argparse.ArgumentParser(
        description=description,
        formatter_class=argparse.RawTextHelpFormatter,
        parents=[parser] if parser else [],
    )
    parser.add_argument("scenarios", nargs="*", choices=[*scenarios, []], metavar="SCENARIO")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    board = Scoreboard(options.rounds, 0)
    for name in options.scenarios or scenarios:
        measure(board, name, options)
    return 1 if board.missed else 0
