"""Comparisons for report.html and the web pages."""

from markupsafe import Markup

from crosswarp_jobs.results import RunResult


def comparison_section(result: RunResult) -> Markup:
    return Markup()
