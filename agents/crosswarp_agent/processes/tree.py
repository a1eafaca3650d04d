"""A process and everything that it starts, as one thing to wait for or to kill."""

import contextlib
import marshal
import os
import select
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from crosswarp_agent.access.rights import acting_as, borrowed

_KEEPER = str(Path(__file__).with_name("keeper.py"))
_UNKILLABLE_AFTER = 20.0


class ProcessTree:
    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: Path,
        output: int,
        *,
        pass_fds: Sequence[int] = (),
        expendable: bool = False,
        scratch: Path | None = None,
    ) -> None:
        """`expendable` offers the tree to the kernel's out-of-memory killer first. `scratch` is deleted after it.

        The tree runs as the user that this thread acts as. Its keeper stays ours, so the tree cannot end it.
        """
        reader, writer = os.pipe()
        self._report = open(reader, "rb", buffering=0)  # noqa: SIM115
        self.status: int | None = None
        try:
            with acting_as(None):
                self._keeper = subprocess.Popen(
                    [sys.executable, "-I", "-S", _KEEPER],
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    pass_fds=(writer, *pass_fds),
                    start_new_session=True,
                    cwd="/",
                    env={name: value for name, value in os.environ.items() if not name.endswith("_TOKEN")},
                )
        finally:
            os.close(writer)
        assert self._keeper.stdin is not None
        self._lifeline = self._keeper.stdin
        request = (list(argv), dict(env), str(cwd), expendable, borrowed(), str(scratch or ""), writer)
        marshal.dump(request, self._lifeline)
        self._lifeline.flush()
        self.pid = int(self._report.readline())

    def fileno(self) -> int:
        """Readable once the whole tree is gone."""
        return self._report.fileno()

    def wait(self, timeout: float | None = None) -> int | None:
        """The root's exit status, negative for a signal, or None if it still runs."""
        if self.status is None and readable([self.fileno()], timeout):
            self.status = int(self._report.readline() or -signal.SIGKILL)
            self._keeper.wait()
        return self.status

    def send(self, number: int) -> None:
        if self.wait(0) is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> int:
        self._lifeline.close()
        if self.wait(_UNKILLABLE_AFTER) is None:
            # Stuck in a driver. The keeper stays behind and goes on trying.
            self.status = -signal.SIGKILL
        assert self.status is not None
        return self.status

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._report.close()


def readable(descriptors: Sequence[int], timeout: float | None) -> set[int]:
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return {descriptor for descriptor, _ in poller.poll(None if timeout is None else max(timeout, 0) * 1000)}


def signal_name(status: int) -> str | None:
    if status >= 0:
        return None
    try:
        return signal.Signals(-status).name
    except ValueError:
        return f"SIG{-status}"


def describe_exit(status: int) -> str:
    return f"died on {signal_name(status)}" if status < 0 else f"exited with status {status}"
