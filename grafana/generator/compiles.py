"""Compile time in one job's latest run, with the ratio to a chosen GPU type."""

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.models.dashboard import VariableOption

from .frame import board, several, variable
from .panels import CHOSEN_JOB, RATIO, SECONDS, SHARE, Panel, bars, link, matrix, tiles, trend
from .queries import ONE_JOB, by_type, series, share

_AGAINST = 'reference="$reference"'
_LEGEND = "{{type}} {{row}}"
_PAGE = f"/job/compiles?name={CHOSEN_JOB}"


def dashboard() -> Dashboard:
    ratio = by_type(series("latest_compile_ratio", ONE_JOB, _AGAINST), "variant", combine="max")
    total = by_type(series("latest_compile_seconds", ONE_JOB), "variant")
    hits = share(
        by_type(series("latest_compiles", ONE_JOB, 'cache="hit"'), "variant"),
        by_type(series("latest_compiles", ONE_JOB), "variant"),
    )
    change = share(
        by_type(series("latest_recompile_seconds", ONE_JOB), "variant"),
        by_type(series("usual_recompile_seconds", ONE_JOB), "variant"),
    )
    same = "Over the compiles that both types made in full. Cache hits, failures and partial compiles are left out."
    panels: list[Panel] = [
        tiles("Times as long as on $reference", same, ratio, RATIO, _LEGEND).span(24),
        tiles("Compile time", "Wall time in the compiler. It falls as the cache warms.", total, SECONDS, _LEGEND).span(
            8
        ),
        tiles("Cache hits", "The share of compiles that the cache had.", hits, SHARE, _LEGEND).span(8),
        tiles(
            "Against earlier runs",
            "The same compiles' time now, over the median of their last five times.",
            change,
            RATIO,
            _LEGEND,
        ).span(8),
        bars(
            "By stage",
            "portable writes PTX or SPIR-V. native is ptxas, IGC or LLVM's AMDGPU back end.",
            by_type(series("latest_compile_seconds", ONE_JOB), "stage", "variant"),
            SECONDS,
        )
        .span(24)
        .height(11),
        matrix(
            "Costliest kernels",
            "The ten that took longest over all types. other is the rest.",
            by_type(series("latest_kernel_compile_seconds", ONE_JOB), "kernel", "variant"),
            SECONDS,
            "kernel",
        )
        .data_links([link("Every compile", _PAGE)])
        .height(12),
        matrix(
            "Costliest kernels against $reference",
            same,
            by_type(series("latest_kernel_compile_ratio", ONE_JOB, _AGAINST), "kernel", "variant", combine="max"),
            RATIO,
            "kernel",
            ((None, "text"), (2, "orange"), (5, "red")),
        )
        .data_links([link("Every compile", _PAGE)])
        .height(12),
        trend("Ratio to $reference over time", same, ratio, RATIO),
        trend("Compile time over time", "In what was then the job's latest run.", total, SECONDS),
    ]
    of_job = 'crosswarp_latest_compiles{job_name="$job_name"}'
    reference = variable("reference", "Compare with", 'crosswarp_latest_compile_ratio{job_name="$job_name"}')
    return board(
        "compiles",
        "compile time",
        "Where one job's compile time goes, on every GPU type.",
        [
            variable("job_name", "Job", "crosswarp_latest_compiles"),
            several("gpu_type", "GPU type", of_job),
            reference.current(VariableOption(text="rtx4090", value="rtx4090")),
        ],
        {"Every compile": _PAGE, "Latest run": f"/job/latest?name={CHOSEN_JOB}"},
        panels,
    )
