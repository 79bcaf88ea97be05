"""Time eventlog beside its peers, each in a process of its own, and print a table."""

import argparse
import fnmatch
import multiprocessing
import re
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.inputs import Inputs
from benchmarks.questions import QUESTIONS
from benchmarks.works import WORKS

ALL = [*WORKS, *QUESTIONS]
ROW = "{:<27}{:>12}  {:<20}{:>9}{:>9}{:>9}{:>9}{:>8}{:>8}"


def prepare(at, peer, inputs, scratch):
    work = ALL[at]
    return (work.peers[peer] if peer else work.ours)(inputs, Path(scratch))


def generate(at, inputs):
    with tempfile.TemporaryDirectory() as scratch:
        prepare(at, None, inputs, scratch)


def peak_megabytes():
    status = Path("/proc/self/status")
    if status.exists():
        # On Linux, getrusage also counts the parent's peak.
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def timed(at, peer, inputs, rounds):
    """The best time, the first run's peak memory, and the essence of the result."""
    with tempfile.TemporaryDirectory() as scratch:
        run, times, peaks, result = prepare(at, peer, inputs, scratch), [], [], None
        for _ in range(rounds):
            del result
            start = time.perf_counter()
            result = run()
            times.append(time.perf_counter() - start)
            peaks.append(peak_megabytes())
        return min(times), peaks[0], ALL[at].essence(result)


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "works",
        nargs="*",
        metavar="WORK",
        help=f"a name or a pattern; default: all of {', '.join(w.name for w in ALL)}",
    )
    parser.add_argument("--journals", type=int, nargs="+", default=[1_000_000], help="sizes to run")
    parser.add_argument(
        "--tables", type=Path, help="your own Redmine tables as Parquet, for events, summary, save"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true", help="for sizes that peers cannot hold")
    parser.add_argument(
        "--data", type=Path, default=Path("out/benchmarks"), help="where inputs are kept"
    )
    options = parser.parse_args()
    names = [work.name for work in ALL]
    if unknown := [pattern for pattern in options.works if not fnmatch.filter(names, pattern)]:
        parser.error(f"unknown work: {', '.join(unknown)}")
    chosen = [name for pattern in options.works for name in fnmatch.filter(names, pattern)] or (
        ["events", "summary", "save"] if options.tables else [w.name for w in ALL]
    )
    print(
        ROW.format(
            "work",
            "journals",
            "fastest peer",
            "ours s",
            "peer s",
            "ours MB",
            "peer MB",
            "ratio",
            "target",
        )
    )
    all_equal = True
    for journals in options.journals:
        inputs = Inputs(options.data, journals, options.seed, options.tables)
        for at, work in enumerate(ALL):
            if work.name not in chosen or (journals > work.max_journals and not options.works):
                continue
            apart(generate, at, inputs)
            seconds, memory, essence = apart(timed, at, None, inputs, options.rounds)
            others = {
                peer: apart(timed, at, peer, inputs, options.rounds)
                for peer in work.peers
                if not options.no_peers
            }
            cells = ["", f"{seconds:.3f}", "", f"{memory:,.0f}", "", "", ""]
            if others:
                peer = min(others, key=lambda name: others[name][0])
                time_, memory, _ = others[peer]
                cells[::2] = peer, f"{time_:.3f}", f"{memory:,.0f}", f"{work.target}x"
                cells[5] = f"{time_ / seconds:.1f}x"
            differing = [peer for peer, (_, _, found) in others.items() if found != essence]
            all_equal &= not differing
            size = "your own" if options.tables else f"{journals:,}"
            print(
                ROW.format(work.name, size, *cells),
                *(f"DIFFERS from {peer}" for peer in differing),
                flush=True,
            )
    return 0 if all_equal else 1
