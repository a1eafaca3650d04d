"""Speed: a run's measurements and comparisons, and a job's trends with their lasting changes."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from crosswarp.reports.benchmarks.html import comparison_section
from crosswarp.store.comparisons import with_comparisons
from crosswarp.store.trends import Trends
from crosswarp.triage.history import changes
from crosswarp.web import plots
from crosswarp.web.reading import with_compiles
from crosswarp.web.views.jobs import Line
from crosswarp.web.views.runs import run_page
from crosswarp.web.visits import Page, Visit
from crosswarp_jobs.measurements import Step, Trend
from crosswarp_jobs.results import Change, Milestone

_PER_PAGE, _MOST_STEPS = 12, 20
SUBJECTS = {"benchmark": "Benchmarks", "test": "Tests", "compile": "Compiles"}


def of_run(visit: Visit) -> Page:
    result = with_comparisons(visit.db, with_compiles(visit, visit.run), visit.records.lanes(str(visit.run.number)))
    return run_page(visit, "run_benchmarks.html", live=False, compared=comparison_section(result))


def trends(visit: Visit) -> Page:
    every, page = Trends(visit.db).of_job(visit.job_name), visit.number("page", 1)
    present = [name for name in SUBJECTS if any(trend.subject == name for trend in every)]
    subject, words = visit.choice("of", SUBJECTS, next(iter(present), "benchmark")), visit.text("q").lower().split()
    chosen = [each for each in every if each.subject == subject and all(word in each.label.lower() for word in words)]
    groups: dict[str, list[Trend]] = defaultdict(list)
    for trend in chosen:
        groups[trend.key].append(trend)
    ordered = sorted(groups.values(), key=lambda group: -max((s.ratio for t in group for s in t.steps), default=0))
    runs = visit.briefs.numbered({int(point.run) for trend in chosen for point in trend.points})
    declared = {(lane.id, run.number) for run in runs for lane in run.lanes if lane.declared}
    steps = sorted((step for each in chosen for step in each.steps), key=lambda s: (-s.first_after.at, -s.ratio))
    return Page(
        "job_benchmarks.html",
        line=Line(visit, visit.job_name),
        subject=subject,
        subjects={name: SUBJECTS[name] for name in present},
        plots=[(group[0], _plot(group, declared)) for group in ordered[(page - 1) * _PER_PAGE :][:_PER_PAGE]],
        steps=[
            (step, (step.lane, int(step.first_after.run)) in declared, _changes(step)) for step in steps[:_MOST_STEPS]
        ],
        steps_left_out=len(steps[_MOST_STEPS:]),
        count=len(ordered),
        page=page,
        per_page=_PER_PAGE,
    )


def _plot(group: Sequence[Trend], declared: Collection[tuple[str, int]]) -> plots.Plot:
    """In the first one's unit, since lanes may give a time in different ones."""
    series = []
    for trend in group:
        values = dict(sorted((int(point.run), point.value * trend.scale / group[0].scale) for point in trend.points))
        is_declared = any((trend.lane, run) in declared for run in values)
        steps = [int(step.first_after.run) for step in trend.steps]
        series.append(plots.Series(trend.gpu_type, trend.lane, is_declared, values, steps=steps))
    return plots.Plot(sorted({run for each in series for run in each.values}), series, group[0].unit)


def _changes(step: Step) -> list[Change]:
    ends = (step.last_before, step.first_after)
    return changes(*(Milestone(run=point.run, commit=point.commit, versions=point.versions) for point in ends))
