"""What every dashboard has around its panels: variables, links and a time range."""

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.models import dashboard as model

from .panels import SOURCE, Panel, link

_TAG = "crosswarp"
_ALL = model.VariableOption(text="All", value="$__all")


def variable(name: str, label: str, metric: str, of: str | None = None) -> build.QueryVariable:
    query = f"label_values({metric}, {of or name})"
    return (
        build.QueryVariable(name)
        .label(label)
        .datasource(SOURCE)
        .query(query)
        .definition(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def several(name: str, label: str, metric: str) -> build.QueryVariable:
    return variable(name, label, metric).multi(True).include_all(True).all_value(".*").current(_ALL)


def board(
    name: str,
    title: str,
    description: str,
    variables: Sequence[build.QueryVariable],
    pages: Mapping[str, str],
    panels: Sequence[Panel],
    since: str = "14d",
) -> build.Dashboard:
    dashboard = (
        build.Dashboard(f"Crosswarp: {title}")
        .uid(f"{_TAG}-{name}")
        .description(description)
        .tags([_TAG])
        .time(f"now-{since}", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(build.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .link(build.DashboardLink("Dashboards").type(model.DashboardLinkType.DASHBOARDS).tags([_TAG]).as_dropdown(True))
    )
    head = variable("head", "Head", "crosswarp_head_info", "url").description(
        "Where links lead. Type another if need be."
    )
    for each in (*variables, head.allow_custom_value(True)):
        dashboard.with_variable(each)
    for text, path in pages.items():
        dashboard.link(link(text, path).icon("external link"))
    for number, panel in enumerate(panels, 1):
        dashboard.with_panel(panel.id(number).datasource(SOURCE))
    return dashboard
