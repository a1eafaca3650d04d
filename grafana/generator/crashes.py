"""Crashes and segfaults, in the latest runs and over time."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from .frame import board, several
from .panels import ANY_IS_BAD, COUNT, ROW_JOB, Panel, columns, link, matrix, tiles
from .queries import JOBS, TYPES, WHOLE_JOBS, by_type, events, series

_RANGE = "In the time range, in runs of whole jobs."


def dashboard() -> Dashboard:
    crashes, segfaults = series("crashes_total", WHOLE_JOBS), series("crashes_total", WHOLE_JOBS, 'signal="SIGSEGV"')
    in_range = events(crashes, "$__range")
    latest = by_type(series("latest_crashes", JOBS), "job_name")
    none = by_type(series("latest_lanes", JOBS), "job_name") + " * 0"
    to_run = [link("Latest run", f"/job/latest?name={ROW_JOB}"), link("Every night", f"/job?name={ROW_JOB}")]
    faults = events(series("card_driver_faults_total", TYPES), "$__range")
    panels: list[Panel] = [
        tiles("Crashes", f"Worker deaths, retried or not. {_RANGE}", by_type(in_range), COUNT),
        tiles("Segfaults", f"Deaths on SIGSEGV. {_RANGE}", by_type(events(segfaults, "$__range")), COUNT),
        matrix(
            "Crashes in the latest run",
            "Tests that crashed, and deaths outside any test. A cell leads to the run, and from there to the log.",
            f"{latest} or {none}",
            COUNT,
            "job",
            ANY_IS_BAD,
        ).data_links([*to_run]),
        matrix(
            "New crashes",
            f"Tests that crashed as they had not in the job's history. {_RANGE}",
            by_type(events(series("new_crashes_total", WHOLE_JOBS), "$__range"), "job_name") + f" or {none}",
            COUNT,
            "job",
            ANY_IS_BAD,
        ).data_links([*to_run]),
        matrix(
            "By signal",
            f"none is an exit without a signal. {_RANGE}",
            by_type(in_range, "signal"),
            COUNT,
            "signal",
            ANY_IS_BAD,
        ).height(10),
        matrix(
            "Failures by kind",
            f"The root cause decides: a segfault inside the compiler is a compiler_crash. {_RANGE}",
            by_type(events(series("failures_total", WHOLE_JOBS), "$__range"), "kind") + " > 0",
            COUNT,
            "kind",
            ANY_IS_BAD,
        ).height(10),
        columns("Crashes over time", "In runs of whole jobs.", by_type(events(crashes, "$__rate_interval"))),
        matrix(
            "Driver faults",
            "Lines in the hosts' kernel logs in the time range, whichever job ran. program: a kernel faulted.",
            by_type(faults, "meaning"),
            COUNT,
            "meaning",
            ANY_IS_BAD,
        ),
    ]
    whole = 'crosswarp_crashes_total{narrowed="false"}'
    return board(
        "crashes",
        "crashes",
        "Which GPU types crash, and how.",
        [several("job_name", "Job", whole), several("gpu_type", "GPU type", whole)],
        {"Overview": "/", "Runs": "/runs"},
        panels,
        since="7d",
    )
