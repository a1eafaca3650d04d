"""What recording compiles costs: cold runs of one suite with it and without it, taking turns.

Run it in the suite's folder, on a GPU:  python recording.py [--pairs N] -- PYTEST_ARGS
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path


def run(args: list[str], *, record: bool) -> tuple[float, int, list[str]]:
    """The tests' seconds, the number of compiles, and the outcomes."""
    with tempfile.TemporaryDirectory() as folder:
        settings = ["--set", "cache=cold", "--set", f"record_compiles={record}", "--home", folder, "--out", folder]
        settings += ["--set", "compile_ahead=false"]
        argv = [sys.executable, "-m", "crosswarp", "run", *settings, "--", "pytest", *args]
        subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)
        result = json.loads(Path(folder, "result.json").read_text())
    tests = result["tests"]
    return sum(test["seconds"] for test in tests), len(result["compiles"]), [test["outcome"] for test in tests]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("args", nargs="+")
    options = parser.parse_args()
    ratios = []
    for pair in range(options.pairs):
        runs = {record: run(options.args, record=record) for record in (pair % 2 == 0, pair % 2 == 1)}
        (recorded, compiles, outcomes), (plain, _, plain_outcomes) = runs[True], runs[False]
        if outcomes != plain_outcomes or not compiles:
            sys.exit("The runs differ in their outcomes, or compiled nothing.")
        ratios.append(recorded / plain)
        print(f"{compiles} compiles: {recorded:.2f}s recorded, {plain:.2f}s not: {ratios[-1]:.3f}x", flush=True)
    print(f"median {statistics.median(ratios):.3f}x, from {min(ratios):.3f}x to {max(ratios):.3f}x")


if __name__ == "__main__":
    main()
