"""Run pytest as its own command would, with the agent choosing the tests."""

from __future__ import annotations

import os
import sys
import traceback

from crosswarp_probe.channel import Channel


def main(descriptor: str) -> int:
    channel = Channel(int(descriptor))
    args: list[str] = channel.settings["args"]
    sys.path.insert(0 if channel.settings["as_module"] else len(sys.path), os.getcwd())
    try:
        import pytest
    except ImportError as error:
        print(
            f"ERROR: {sys.executable} cannot import pytest ({error}). Set `python`, or add it to `requirements`.",
            file=sys.stderr,
        )
        return 4
    from crosswarp_probe.pytest_plugin import Plugin

    sys.argv = ["pytest", *args]
    # pytest's capture goes to files that a crash loses and a flood fills. The agent's pipes take its place.
    uncaptured = [] if any(word.endswith("no:capture") for word in args) else ["--capture=no"]
    end = args.index("--") if "--" in args else len(args)
    try:
        status = pytest.main([*args[:end], *uncaptured, *args[end:]], plugins=[Plugin(channel)])
    except Exception:
        # A fixture's last teardown, or a plugin. Left to Python, this would exit as a failed test does.
        traceback.print_exc()
        status = pytest.ExitCode.INTERNAL_ERROR
    channel.catch_faults()
    return int(status)
