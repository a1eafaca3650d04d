"""Whether a test costs as much among 200,000 as among 20,000, and how much memory the head then takes."""

import re
import sys
from pathlib import Path

from peers import farm, run_crosswarp, suite

CASES = 1000
FILE = f"""
import pytest
@pytest.mark.parametrize("case", range({CASES}))
def test_nothing(case):
    pass
"""


def main() -> None:
    per_test = []
    for count in map(int, sys.argv[1:] or (20_000, 200_000)):
        with farm() as running, suite({f"test_{number}.py": FILE for number in range(count // CASES)}) as folder:
            took, result = run_crosswarp(folder, running.env, "--", "pytest", "-n", "2")
            peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{running.head_pid}/status").read_text())[1]) / 1024
        if sum(test["outcome"] == "passed" for test in result["tests"]) != count:
            sys.exit("Not every test passed.")
        per_test.append(took / count)
        print(f"{count:,} tests: {took:.0f} s, {per_test[-1] * 1000:.2f} ms each; the head's peak {peak:.0f} MB")
    print(f"time per test, largest against smallest: {per_test[-1] / per_test[0]:.2f}x")


if __name__ == "__main__":
    main()
