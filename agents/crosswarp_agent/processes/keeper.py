"""A script that parents one process tree, and ends all of it when its root exits or its owner goes away.

The owner writes one request to standard input and keeps that pipe open, so even its own SIGKILL is noticed.
As a subreaper the keeper inherits every orphan below it, so `setsid` and double forks do not escape.
"""

import contextlib
import ctypes
import marshal
import os
import select
import signal
import sys

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)


def _become(argv: list[str], env: dict[str, str], cwd: str, expendable: bool, ids: tuple[int, int] | None) -> None:
    try:
        os.setsid()
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        if expendable:
            with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
                score.write("800")
        if ids:
            # Its first call imports a module, which the other user may be unable to read.
            os.get_exec_path(env)
            # The agent has narrowed its own.
            os.umask(0o022)
            os.setresgid(ids[1], ids[1], ids[1])
            os.setresuid(ids[0], ids[0], ids[0])
        # A change of user would clear it.
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        os.chdir(cwd)
        os.execvpe(argv[0], argv, env)
    except (OSError, ValueError) as error:
        os.write(2, f"cannot start {argv[0]} in {cwd}: {error}\n".encode(errors="replace"))
    finally:
        os._exit(127)


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _reap(statuses: dict[int, int]) -> bool:
    """Collect the children that have ended, and say whether any is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def main() -> None:
    argv, env, cwd, expendable, ids, scratch, report = marshal.load(sys.stdin.buffer)
    os.set_inheritable(report, False)
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    root = os.fork()
    if root == 0:
        _become(argv, env, cwd, expendable, ids)

    signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    statuses: dict[int, int] = {}
    with contextlib.suppress(BrokenPipeError):
        os.write(report, b"%d\n" % root)
    while _reap(statuses) and root not in statuses:
        if 0 in select.select([0, signals], [], [])[0]:
            break
        os.read(signals, 4096)

    while _reap(statuses):
        for child in _children():
            with contextlib.suppress(OSError):
                os.kill(child, signal.SIGKILL)
        if select.select([signals], [], [], 0.1)[0]:
            os.read(signals, 4096)
    if scratch:
        import shutil

        shutil.rmtree(scratch, ignore_errors=True)
    with contextlib.suppress(BrokenPipeError):
        os.write(report, b"%d\n" % statuses[root])


if __name__ == "__main__":
    main()
