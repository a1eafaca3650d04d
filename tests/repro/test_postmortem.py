"""What is learnt from a real worker that has crashed."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import pytest

from crosswarp.triage import classify
from crosswarp_agent.compiles.environment import recording_env
from crosswarp_agent.processes import debugger, postmortem
from crosswarp_agent.processes.commands import Limit, run_within
from crosswarp_agent.processes.worker import Death, Worker
from crosswarp_jobs.postmortem import kernel_fields
from crosswarp_jobs.results import with_output
from crosswarp_probe.phases import PhaseMark
from harness import ROOT, need_program, write

# Its names would make the log a compiler's crash, if the native stack were read for the kind.
LIBRARY = """
static void __attribute__((noinline)) llvm_report_fatal_error(volatile int *p) { *p = 1; }
void enter(void) { llvm_report_fatal_error(0); }
"""
SUITE = """
import ctypes, os, threading
library = ctypes.CDLL("./libIGC.so")

def test_in_a_thread():
    thread = threading.Thread(target=library.enter)
    thread.start()
    thread.join()

def test_child_then_abort():
    if not (child := os.fork()):
        library.enter()
    assert os.waitpid(child, 0)[1] & 127 == 11
    os.abort()

def test_after_kernels():
    from card import Tensor, card
    from small import first, second
    with card("mi300"):
        for kernel in (first, second, first):
            kernel[(1,)](Tensor())
    library.enter()
"""
KERNELS = """
import triton, triton.language as tl
@triton.jit
def first(x): tl.store(x, 1.0)
@triton.jit
def second(x): tl.store(x, 2.0)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need_program("gcc", "gdb")
    folder = write(tmp_path_factory.mktemp("crashes"), {"library.c": LIBRARY, "suite.py": SUITE, "small.py": KERNELS})
    subprocess.run(["gcc", "-shared", "-fPIC", "library.c", "-o", "libIGC.so"], cwd=folder, check=True)
    return folder


def crash(folder, index, stacks, **more):
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", debugger.STACKS_VARIABLE: stacks, **more}
    settings = {"args": ["suite.py"], "as_module": False, "worker": "w", "fatal_files": []}
    PhaseMark(settings.setdefault("phase_file", str(folder / "phase")))
    limit = Limit.from_now(200, "patience")
    with Worker(sys.executable, "pytest_worker", settings, env, folder) as worker:
        while not isinstance(message := worker.receive(lambda: limit if limit.passed() else None), Death):
            assert message["kind"] != "finished", message
            if message["kind"] == "collected":
                worker.send({"run": index, "next": None, "firm": True})
    return message


def test_the_faulting_thread_has_its_native_stack_and_the_signature_ignores_it(folder):
    deaths = [crash(folder, 0, stacks) for stacks in ("all", "none")]
    assert deaths[0].postmortem.splitlines()[1].startswith("#0 llvm_report_fatal_error from ")
    assert deaths[1].postmortem == ""
    assert [death.crash_signal for death in deaths] == ["SIGSEGV"] * 2
    found = [classify(with_output(f"{each.stack}\n\n{each.postmortem}", "printed"), "SIGSEGV") for each in deaths]
    assert found[0] == found[1]


def test_a_child_that_crashes_does_not_use_up_the_workers_stack(folder):
    death = crash(folder, 1, "all")
    assert death.crash_signal == "SIGABRT"
    assert "abort" in death.postmortem
    assert death.stack.startswith("Fatal Python error: Aborted")


def test_once_the_time_for_gdb_is_used_up_a_crash_says_so(folder, monkeypatch):
    monkeypatch.setattr(debugger, "_allowance", allowance := debugger._Allowance())
    allowance.spend(1000)
    death = crash(folder, 0, "")
    assert (death.crash_signal, death.postmortem.splitlines()[1]) == ("SIGSEGV", debugger.SPENT)


def test_the_kernel_that_was_launched_last_is_named_with_its_warp_width(folder):
    env = {"PYTHONPATH": str(ROOT / "tests/compiles/fixtures"), "TRITON_CACHE_DIR": str(folder / "cache")}
    death = crash(folder, 2, "none", **env | recording_env(folder / "compiles.log", env))
    assert kernel_fields(death.postmortem) == {"kernel": "first", "threads_per_warp": 64}
    assert death.postmortem.endswith("was launched last.")


def test_a_command_gets_its_native_stack_from_a_core_file(folder):
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    if pattern.startswith(("|", "@")) or not resource.getrlimit(resource.RLIMIT_CORE)[1]:
        pytest.skip("this host writes no core files")
    env, since = {**os.environ, debugger.STACKS_VARIABLE: "all"}, time.time() - 1
    script = "ulimit -c hard; exec \"$0\" -c \"import ctypes; ctypes.CDLL('./libIGC.so').enter()\""
    ended = run_within(Limit.from_now(200, "patience"), ["bash", "-c", script, sys.executable], env, folder)
    assert "#0 llvm_report_fatal_error" in postmortem.examine(ended, env, folder, since)
    assert postmortem.examine(ended, env, folder, time.time() + 1) == ""
