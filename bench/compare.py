#!/usr/bin/env python3
"""Runs Lathe and a peer on the same suites, one after the other, and prints how many times as fast Lathe is.

The peer counts at its best: for each case, the least time of any of its rows in any of its runs.
"""

import argparse
import contextlib
import csv
import ctypes
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

TOTAL = "total"
NO_COOPMAT2 = {"GGML_VK_DISABLE_COOPMAT2": "1"}

Row = dict[str, str]
Key = tuple[str, str]  # suite and case


@dataclass(frozen=True)
class Mode:
    """Which matrix instructions both sides may use."""

    lathe_flags: list[str]
    ggml_runs: dict[str, dict[str, str]]  # the name and the environment of each


MODES = {
    "all": Mode([], {"default": {}, "khr": NO_COOPMAT2}),
    "khr": Mode(["--without", "coopmat2"], {"khr": NO_COOPMAT2}),
    "none": Mode(["--without", "coopmat"], {"plain": {**NO_COOPMAT2, "GGML_VK_DISABLE_COOPMAT": "1"}}),
}


@dataclass(frozen=True)
class Time:
    us: float
    way: str


@dataclass(frozen=True)
class Case:
    name: str
    count: int
    tuned: Time | None
    untuned: Time | None
    peer: Time | None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--ggml", metavar="PROGRAM", help="the path of peer_ggml")
    source.add_argument("--peer", metavar="COMMAND", help="any other peer, with its flags")
    source.add_argument("--peer-from", metavar="FOLDER", type=Path, help="run only Lathe, against kept peer times")
    source.add_argument("--from", metavar="FOLDER", type=Path, dest="kept", help="run nothing: compare kept times")
    parser.add_argument("--keep", metavar="FOLDER", type=Path, help="keep the raw CSV files in this new folder")
    parser.add_argument("--lathe", metavar="PROGRAM", default="build/lathe")
    parser.add_argument("--lathe-flags", metavar="'FLAGS'", default="", help="for Lathe only: --lathe-flags='--quick'")
    parser.add_argument("--device", default="vulkan", help="as Lathe names it (default: vulkan)")
    parser.add_argument("--ggml-device", help="as ggml names it (default: CPU or Vulkan0)")
    parser.add_argument("--matrix-cores", choices=MODES, default="all", help="what Lathe and ggml may use")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="for both sides")
    parser.add_argument("--chain", action="store_true", help="also time each suite as one decode step")
    parser.add_argument("--only", metavar="REGEX", default="", help="only peer rows whose 'weights lowering' matches")
    arguments = parser.parse_args()
    if bool(arguments.suites) == bool(arguments.kept):
        parser.error("give either suites or --from")
    if arguments.matrix_cores != "all" and arguments.peer:
        parser.error("--matrix-cores cannot restrict this peer")
    if arguments.keep and any(arguments.keep.glob("*.csv")):
        parser.error(f"{arguments.keep} holds the times of another run")
    return arguments


def hold_gpu_clock_up() -> None:
    """NVIDIA's driver lowers the clock between bursts of Vulkan work, unless a CUDA context is open."""
    with contextlib.suppress(OSError):
        cuda = ctypes.CDLL("libcuda.so.1")
        if cuda.cuInit(0) == 0:
            cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)


def capture(command: Sequence[str], output: Path, environment: dict[str, str] | None = None) -> bool:
    """Returns whether the command succeeded. What it printed before a failure is still worth comparing."""
    with output.open("w") as file:
        status = subprocess.run(command, stdout=file, env=os.environ | (environment or {}), check=False).returncode
    if status:
        print(f"{shlex.join(command)}: exit status {status}", file=sys.stderr)
    return status == 0


def measure(arguments: argparse.Namespace, folder: Path) -> bool:
    mode = MODES[arguments.matrix_cores]
    on_cpu = arguments.device == "cpu"
    cases = [*(f"--set={setting}" for setting in arguments.set), *arguments.suites]
    work = [f"--threads={arguments.threads}", *(["--chain"] if arguments.chain else []), *cases]
    if not capture([arguments.lathe, "list", "--format=csv", *cases], folder / "cases.csv"):
        sys.exit(2)
    if not on_cpu:
        hold_gpu_clock_up()

    bench = [arguments.lathe, "bench", "--format=csv", "--all", f"--device={arguments.device}", *mode.lathe_flags]
    fine = capture([*bench, *work, *shlex.split(arguments.lathe_flags)], folder / "lathe.csv")
    if arguments.peer_from:
        for path in arguments.peer_from.glob("peer-*.csv"):
            shutil.copy(path, folder)
    elif arguments.peer:
        fine &= capture([*shlex.split(arguments.peer), *work], folder / "peer-default.csv")
    else:
        device = arguments.ggml_device or ("CPU" if on_cpu else "Vulkan0")
        runs = mode.ggml_runs if device.startswith("Vulkan") else {"default": {}}
        for name, environment in runs.items():
            fine &= capture([arguments.ggml, f"--device={device}", *work], folder / f"peer-{name}.csv", environment)
    return fine


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def least_times(ways: Iterable[tuple[Row, str]]) -> dict[Key, Time]:
    least: dict[Key, Time] = {}
    for row, way in ways:
        key = row["suite"], row["case"]
        if row["us"] and (key not in least or float(row["us"]) < least[key].us):
            least[key] = Time(float(row["us"]), way)
    return least


def read_suites(folder: Path, only: str) -> dict[str, list[Case]]:
    """Each suite ends with a case named total, for which only a chained peer has a time."""
    lathe = read_rows(folder / "lathe.csv")
    tuned = least_times((row, row["solver"]) for row in lathe if row["chosen"] == "1")
    untuned = least_times((row, row["solver"]) for row in lathe if row["estimated"] == "1")
    peer_ways = (
        (row, f"{row['weights']} {row['lowering']} ({path.stem.removeprefix('peer-')})")
        for path in sorted(folder.glob("peer-*.csv"))
        for row in read_rows(path)
    )
    peer = least_times((row, way) for row, way in peer_ways if re.search(only, way))

    counts: dict[str, dict[str, int]] = {}
    for row in read_rows(folder / "cases.csv"):
        counts.setdefault(row["suite"], {})[row["case"]] = int(row["count"])
    return {
        suite: [
            Case(name, count, *(times.get((suite, name)) for times in (tuned, untuned, peer)))
            for name, count in (cases | {TOTAL: 1}).items()
        ]
        for suite, cases in counts.items()
    }


def ratio_text(slower: Time | None, faster: Time | None) -> str:
    return f"{slower.us / faster.us:.2f}" if slower and faster else "-"


def print_cases(cases: Sequence[Case]) -> None:
    lines = [["case", "Lathe us", "peer us", "ratio", "untuned/tuned", "Lathe's way", "peer's way"]]
    for case in cases:
        times = [f"{time.us:.1f}" if time else "-" for time in (case.tuned, case.peer)]
        ways = [time.way if time else "-" for time in (case.tuned, case.peer)]
        lines.append(
            [case.name, *times, ratio_text(case.peer, case.tuned), ratio_text(case.untuned, case.tuned), *ways]
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (f"{cell:{side}{width}}" for cell, side, width in zip(line, "<>>>><<", widths, strict=True))
        print("  ".join(cells).rstrip())


def print_summary(cases: Sequence[Case], step: Case) -> None:
    paired = [(case, case.tuned.us, case.peer.us) for case in cases if case.tuned and case.peer]
    if len(paired) < len(cases):
        print(f"INCOMPLETE: {len(cases) - len(paired)} of {len(cases)} cases lack a time on one side, and are left out")
    if paired:
        ratios = {case.name: peer / lathe for case, lathe, peer in paired}
        lathe_total = sum(case.count * lathe for case, lathe, _ in paired)
        peer_total = sum(case.count * peer for case, _, peer in paired)
        print(f"geometric mean  {geometric_mean(ratios.values()):.2f}x")
        print(f"weighted total  {peer_total / lathe_total:.2f}x  ({lathe_total:.1f} us against {peer_total:.1f})")
        print(f"worst case      {min(ratios.values()):.2f}x  ({min(ratios, key=ratios.__getitem__)})")
    if step.tuned and step.peer:
        ratio = ratio_text(step.peer, step.tuned)
        print(f"chained step    {ratio}x  ({step.tuned.us:.1f} us against {step.peer.us:.1f})")
    if losses := {case.name: case.untuned.us / case.tuned.us for case in cases if case.tuned and case.untuned}:
        worst = max(losses, key=losses.__getitem__)
        print(f"untuned/tuned   {geometric_mean(losses.values()):.2f}   (at most {losses[worst]:.2f}, on {worst})")


def main() -> int:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.kept or arguments.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        fine = bool(arguments.kept) or measure(arguments, folder)
        for suite, (*cases, step) in read_suites(folder, arguments.only).items():
            print(f"== {suite}")
            print_cases(cases)
            print_summary(cases, step)
            print()
    return 0 if fine else 1


if __name__ == "__main__":
    sys.exit(main())
