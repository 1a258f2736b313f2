"""Measure labelmill against a near-free endpoint on loopback, and print a Markdown table.

Figures are medians of five rounds in which the programs take turns. Run it on a quiet Linux or macOS machine.
"""

import argparse
import os
import platform
import resource
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from .measures import MEASURES
from .rig import Rig

PROJECT = Path(__file__).resolve().parents[2]


def main() -> None:
    listing = "\n".join(f"  {name:10}{measure.__doc__}" for name, measure in MEASURES.items())
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog=f"measures:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "measures", nargs="*", metavar="MEASURE", help="default: all, which takes over an hour"
    )
    parser.add_argument("--quick", action="store_true", help="tiny sizes and one round, to see that it works")
    parser.add_argument("--rounds", type=int, help="rounds to take the median of")
    parser.add_argument(
        "--binaries", type=Path, metavar="DIR", help="a built target/release, with its examples"
    )
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"no measure named {', '.join(sorted(unknown))}; choose from {', '.join(MEASURES)}")
    if not options.binaries:
        build = ["cargo", "build", "--release", "--locked", "--bins", "--examples"]
        build += ["--workspace", "--exclude", "labelmill-python"]
        subprocess.run(build, cwd=PROJECT, check=True)
    binaries = (
        options.binaries or PROJECT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"
    ).resolve()
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n"
    )
    print("| Measure | Of | Result | Beside |\n|---|---|--:|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="labelmill-bench-") as folder:
        rig = Rig(binaries, Path(folder), options.quick, options.rounds or (1 if options.quick else 5))
        for name in options.measures or MEASURES:
            for line in MEASURES[name](rig):
                print(f"| {' | '.join(line)} |", flush=True)
