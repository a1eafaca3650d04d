"""One job's benchmarks: its variants against their baseline, and the GPU types against each other."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from .frame import board, several, variable
from .panels import CHOSEN_JOB, COUNT, RATIO, SECONDS, Panel, link, matrix, tiles, trend
from .queries import ONE_JOB, by_type, series

_PAGE = f"/job/benchmarks?name={CHOSEN_JOB}"
_ROWS = ("benchmark", "variant")


def dashboard() -> Dashboard:
    mean = by_type(series("benchmark_mean_ratio", ONE_JOB), "variant", combine="max")
    ratio = series("benchmark_ratio", ONE_JOB)
    low, high = (series(f"benchmark_ratio_{end}", ONE_JOB) for end in ("low", "high"))
    chosen = 'benchmark="$benchmark"'
    to_page = [link("Samples, intervals and trends", _PAGE)]
    panels: list[Panel] = [
        tiles(
            "Against the baseline",
            "The geometric mean of each variant's cost over the baseline's. Above 1 is worse.",
            mean,
            RATIO,
            "{{type}} {{row}}",
        ).height(6),
        matrix(
            "Verdicts",
            "How many benchmarks got each. broken: the baseline measured it, and the variant did not.",
            by_type(series("benchmark_comparisons", ONE_JOB), "verdict", "variant") + " > 0",
            COUNT,
            "verdict and variant",
        ).height(6),
        matrix(
            "Clear changes",
            "The ratios whose whole interval lies on one side of 1.",
            by_type(f"{ratio} and ({low} > 1 or {high} < 1)", *_ROWS, combine="max"),
            RATIO,
            "benchmark and variant",
            ((None, "green"), (1, "red")),
        )
        .data_links([*to_page])
        .height(10),
        matrix(
            "Every ratio",
            "A variant's cost over the baseline's, so above 1 is worse in every unit. Noise is included.",
            by_type(ratio, *_ROWS, combine="max"),
            RATIO,
            "benchmark and variant",
        )
        .data_links([*to_page])
        .height(10),
        matrix(
            "Times",
            "The medians of the benchmarks that measure time.",
            by_type(series("benchmark_value", ONE_JOB, 'unit="s"'), *_ROWS, combine="max"),
            SECONDS,
            "benchmark and variant",
        )
        .data_links([*to_page])
        .height(10),
        matrix(
            "Other measurements",
            "The medians of the rest, each in its own unit.",
            by_type(series("benchmark_value", ONE_JOB, 'unit!="s"'), *_ROWS, "unit", combine="max"),
            "short",
            "benchmark, variant and unit",
        )
        .data_links([*to_page])
        .height(10),
        trend("Against the baseline over time", "The geometric mean, in what was then the latest run.", mean, RATIO),
        trend(
            "$benchmark over time",
            "Its median, in the unit that the legend ends with.",
            by_type(series("benchmark_value", ONE_JOB, chosen), "variant", "unit", combine="max"),
            "sishort",
        ),
    ]
    of_job = 'crosswarp_benchmark_value{job_name="$job_name"}'
    return board(
        "benchmarks",
        "benchmarks",
        "One job's benchmarks, on every GPU type.",
        [
            variable("job_name", "Job", "crosswarp_benchmark_value"),
            several("gpu_type", "GPU type", of_job),
            variable("benchmark", "Benchmark", of_job),
        ],
        {"Samples and trends": _PAGE, "Latest run": f"/job/latest?name={CHOSEN_JOB}"},
        panels,
        since="30d",
    )
