"""Wraps Triton's autotuner: its configurations are offered to the builders, and `quick` times them briefly."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

QUICK_VARIABLE = "CROSSWARP_AUTOTUNE_QUICK"
_QUICK_MILLISECONDS = {"warmup": 0.1, "rep": 0.3}
_PRUNED = "_crosswarp_pruned"

Offer = Callable[[Sequence[Callable[[], object]]], None]


def offer_configurations(autotuner: Any, offer: Offer) -> None:
    """`offer` is given a function for each configuration, which gets as far as its compile and launches nothing."""
    prune, bench = autotuner.prune_configs, autotuner._bench

    @functools.wraps(prune)
    def prune_configs(self: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        vars(self)[_PRUNED] = configs = prune(self, *args, **kwargs)
        return configs

    @functools.wraps(bench)
    def _bench(self: Any, /, *args: Any, config: Any, **meta: Any) -> Any:
        __tracebackhide__ = True
        # Only now is it certain that the choice is in no cache.
        configs = vars(self).pop(_PRUNED, None)
        if isinstance(configs, (list, tuple)) and _can_rehearse(self.fn):
            offer([functools.partial(_rehearse, self, args, meta, each) for each in configs])
        return bench(self, *args, config=config, **meta)

    autotuner.prune_configs, autotuner._bench = prune_configs, _bench


def _can_rehearse(kernel: Any) -> bool:
    """A hook would notice the extra calls, and an unknown wrapper might launch."""
    runtime = sys.modules["triton.runtime"]
    while isinstance(kernel, runtime.Heuristics):
        kernel = kernel.fn
    knobs = getattr(sys.modules.get("triton.knobs"), "runtime", None)
    hooked = getattr(knobs, "jit_cache_hook", None) or getattr(runtime.JITFunction, "cache_hook", None)
    return isinstance(kernel, runtime.JITFunction) and not getattr(kernel, "pre_run_hooks", None) and not hooked


def _rehearse(autotuner: Any, args: Any, meta: dict[str, Any], config: Any) -> None:
    current = {**meta, **config.all_kwargs()}
    if config.pre_hook:
        # It may set a descriptor's block shape, which is part of the signature.
        config.pre_hook({**autotuner.nargs, **current})
    autotuner.fn.run(*args, **{**current, "warmup": True})


def make_quick(autotuner: Any) -> None:
    bench = autotuner._bench

    @functools.wraps(bench)
    def _bench(self: Any, /, *args: Any, **meta: Any) -> Any:
        __tracebackhide__ = True
        self.do_bench = _time_briefly
        return bench(self, *args, **meta)

    def check_disk_cache(self: Any, _key: object, _configs: object, bench_fn: Callable[[], None]) -> bool:
        __tracebackhide__ = True
        bench_fn()
        return False

    autotuner._bench = _bench
    if hasattr(autotuner, "check_disk_cache"):
        autotuner.check_disk_cache = check_disk_cache


def _time_briefly(call: Callable[[], object], quantiles: Sequence[float] = (0.5,), **_: object) -> Any:
    __tracebackhide__ = True
    driver = sys.modules["triton.runtime"].driver.active
    benchmarker = driver.get_benchmarker()
    if _QUICK_MILLISECONDS.keys() <= _parameters(benchmarker):
        return benchmarker(call, quantiles=quantiles, **_QUICK_MILLISECONDS)
    # The first call compiles.
    for _round in range(2):
        started = time.perf_counter()
        call()
        with contextlib.suppress(AttributeError):
            driver.get_device_interface().synchronize()
    return [(time.perf_counter() - started) * 1000] * len(quantiles)


def _parameters(function: Callable[..., Any]) -> set[str]:
    try:
        return set(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return set()
