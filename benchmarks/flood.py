"""What a test that prints a gigabyte costs in memory: Crosswarp's whole process tree against plain pytest's."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

SUITE = """
import os
def test_prints():
    for _ in range({megabytes}):
        os.write(1, b"x" * 2**20)
"""
COMMANDS = {"pytest": ["pytest"], "crosswarp": ["crosswarp", "run", "--home", ".home", "--", "pytest"]}


def peak_megabytes(words: list[str], printed: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_flood.py").write_text(SUITE.format(megabytes=printed))
        root, peak = psutil.Popen([sys.executable, "-m", *words], cwd=folder, stdout=subprocess.DEVNULL), 0
        while root.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (root, *root.children(recursive=True))))
            time.sleep(0.02)
    if root.returncode:
        sys.exit(f"{words[0]} exited with status {root.returncode}")
    return peak / 2**20


def main() -> None:
    peaks = {name: [peak_megabytes(words, printed) for printed in (0, 1024)] for name, words in COMMANDS.items()}
    for name, (quiet, flooded) in peaks.items():
        print(f"{name}: {quiet:.0f} MB quiet, {flooded:.0f} MB with 1 GB printed: {flooded / quiet:.2f}x")
    print(f"crosswarp against pytest, with 1 GB printed: {peaks['crosswarp'][1] / peaks['pytest'][1]:.2f}x")


if __name__ == "__main__":
    main()
