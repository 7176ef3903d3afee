"""Timing whole processes in alternation, each in a fresh folder."""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).parent
Command = Sequence[str | Path]
BENCHMARKS: dict[str, Callable[["Bench"], None]] = {}
SETTLED = 1.1
"""Seconds after which GetFile takes a file at once."""
_MEGABYTE = 1024**2

# A child starts with its parent's peak memory, so it is measured from a small process in between.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=sys.stderr).pid, 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def benchmark(function: Callable[["Bench"], None]) -> Callable[["Bench"], None]:
    BENCHMARKS[function.__name__] = function
    return function


def flowkit(workload: str, *, drain: bool = True, folder: Path = HERE / "workloads") -> Command:
    return [sys.executable, "-m", "flowkit", "run", folder / f"{workload}.py", *["--drain"] * drain]


def baseline(name: str) -> Command:
    return [sys.executable, HERE / "baselines" / f"{name}.py"]


def measure(command: Command, folder: Path, *, exit_code: int = 0) -> Usage:
    environment = {name: value for name, value in os.environ.items() if name != "FLOWKIT_HOME"}
    done = subprocess.run(
        [sys.executable, "-S", "-c", _MEASURE, *command], cwd=folder, env=environment, capture_output=True, text=True
    )
    seconds, cpu_seconds, peak, code = map(float, done.stdout.split())
    if code != exit_code:
        raise SystemExit(f"{' '.join(map(str, command))} exited with {code:.0f}:\n{done.stderr}")
    return Usage(seconds, cpu_seconds, peak / (_MEGABYTE if sys.platform == "darwin" else 1024))


def show(label: str, figure: str, target: str = "") -> None:
    print(f"  {label:<44}{figure:>22}   {target and f'target: {target}'}".rstrip(), flush=True)


def make_events(count: int, size: int) -> Iterator[dict[str, Any]]:
    """Events of about `size` bytes as JSON, with text that does not repeat."""
    chance = random.Random(1)
    for number in range(count):
        text = chance.randbytes((size - 52) // 2).hex()
        yield {"id": number, "kind": chance.choice("ab"), "value": chance.randrange(1000), "text": text}


def write_events(path: Path, count: int, size: int = 200) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(event) + "\n" for event in make_events(count, size))


def write_numbers(count: int, inbox: Path) -> None:
    (inbox / "numbers.txt").write_text("".join(f"{number}\n" for number in range(count)))


def doubled(event: dict[str, Any]) -> dict[str, Any]:
    return {**event, "value": event["value"] * 2}


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@dataclass
class Bench:
    folder: Path
    scale: float
    runs: int

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def fresh(self, prepare: Callable[[Path], object] | None = None) -> Path:
        """An empty working folder whose `in` is filled, synced, and old enough to count as settled."""
        folder = self.folder / "run"
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "in").mkdir(parents=True)
        if prepare:
            prepare(folder / "in")
        os.sync()
        if prepare:
            time.sleep(SETTLED)
        return folder

    def with_two_workers(self, workload: str, step: str) -> Command:
        """The command for a copy of a workload in which one step, such as "double()", has `workers=2`."""
        before, after = (HERE / "workloads" / f"{workload}.py").read_text().split(step)
        call = step.removesuffix(")") + ("workers=2)" if step.endswith("()") else ", workers=2)")
        (self.folder / f"{workload}.py").write_text(before + call + after)
        return flowkit(workload, folder=self.folder)

    def run(self, command: Command, prepare: Callable[[Path], object], verify: Callable[[Path], object]) -> Usage:
        """One checked run, less the command's time on no input."""
        start = measure(command, self.fresh())
        usage = measure(command, folder := self.fresh(prepare))
        verify(folder)
        return usage._replace(seconds=usage.seconds - start.seconds)

    def compare(
        self,
        contenders: Mapping[str, Command],
        *,
        items: int,
        prepare: Callable[[Path], object],
        verify: Callable[[Path], object],
        targets: Mapping[str, str] | None = None,
    ) -> dict[str, Usage]:
        """Print each contender's rate, less its time on no input, and the first one's ratio to the others."""
        runs: dict[str, list[Usage]] = {name: [] for name in contenders}
        for _ in range(self.runs):
            for name, command in contenders.items():
                runs[name].append(self.run(command, prepare, verify))
        usages = {name: Usage(*map(statistics.median, zip(*each, strict=True))) for name, each in runs.items()}
        for name, usage in usages.items():
            show(name, f"{items / usage.seconds:,.0f}/s, {usage.megabytes:.0f} MB")
        first, *others = usages
        for name in others:
            ratio = usages[name].seconds / usages[first].seconds
            show(f"{first} / {name}", f"{ratio:.2f}x", (targets or {}).get(name, ""))
        return usages
