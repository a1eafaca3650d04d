"""Pieces of PromQL that the dashboards share."""

from crosswarp_jobs.results import BAD

TYPES = 'gpu_type=~"$gpu_type"'
JOBS = f'job_name=~"$job_name", {TYPES}'
ONE_JOB = f'job_name="$job_name", {TYPES}'
WHOLE_JOBS = f'{JOBS}, narrowed="false"'
FAILING = f'outcome=~"{"|".join(sorted(BAD))}"'


def series(metric: str, *matchers: str) -> str:
    return f"crosswarp_{metric}{{{', '.join(matchers)}}}"


def joined(expression: str, name: str, labels: tuple[str, ...], between: str = " ") -> str:
    quoted = ", ".join(f'"{label}"' for label in labels)
    return f'label_join({expression}, "{name}", "{between}", {quoted})'


def by_type(expression: str, *rows: str, combine: str = "sum", keep: tuple[str, ...] = ()) -> str:
    """A value for each `type`, which says when its cards were declared, and each `row`, made of the labels named."""
    noted = f'label_replace({expression}, "note", " (declared)", "declared", "true")'
    typed = joined(noted, "type", ("gpu_type", "note"), "")
    labels = ", ".join((*(["row"] if rows else []), "type", *keep))
    return f"{combine} by ({labels}) ({joined(typed, 'row', rows) if rows else typed})"


def share(part: str, whole: str) -> str:
    """Absent, rather than NaN, where there is nothing to divide by."""
    return f"({part}) / ({whole} > 0)"


def events(counter: str, window: str) -> str:
    """`increase` extrapolates, so one crash would show as 1.03."""
    return f"round(increase({counter}[{window}]))"


def coded(metric: str, matchers: str, label: str, values: list[str]) -> str:
    """Each value's place in the list, from 1, for the series that are not zero. A number can be coloured and ranked."""
    return " or ".join(
        f"({series(metric, matchers, f'{label}={_quoted(value)}')} > bool 0) * {code}"
        for code, value in enumerate(values, 1)
    )


def _quoted(value: str) -> str:
    return f'"{value}"'
