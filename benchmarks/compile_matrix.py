"""The compile example's times as a Markdown table: the median of several runs, one compile at a time."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

JOB = Path(__file__).parents[1] / "jobs/examples/compile-matrix.yaml"
TYPES = ("rtx4090", "a770", "pvc", "bmg")
RUNS = 3


def main() -> None:
    seconds: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    versions = {}
    with tempfile.TemporaryDirectory() as folder:
        for gpu_type in TYPES * RUNS:
            settings = ["--gpu", gpu_type, "--set", "workers=1", "--home", folder, "--out", folder]
            subprocess.run([sys.executable, "-m", "crosswarp", "run", JOB, *settings], check=True, capture_output=True)
            for each in json.loads(Path(folder, "result.json").read_text())["compiles"]:
                if each["partial"]:
                    sys.exit(each["partial"])
                seconds[each["constants"]["TILE"]][gpu_type].append(each["seconds"])
                versions |= each["versions"]
    print(f"| TILE | {' | '.join(TYPES)} |\n|{'---|' * (len(TYPES) + 1)}")
    for tile, by_type in sorted(seconds.items()):
        reference, *others = (statistics.median(by_type[gpu_type]) for gpu_type in TYPES)
        print(f"| {tile} | {reference:.2f} s | {' | '.join(f'{s:.2f} s ({s / reference:.1f}x)' for s in others)} |")
    spread = max(max(times) / min(times) for by_type in seconds.values() for times in by_type.values())
    print(f"\nRepeats differ by up to {spread - 1:.0%}. {versions}")


if __name__ == "__main__":
    main()
