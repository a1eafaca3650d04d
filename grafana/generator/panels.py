"""The few kinds of panel that the dashboards are made of."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeVar

from grafana_foundation_sdk.builders import barchart, common, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from crosswarp.reports.palette import COLOURS, slot
from crosswarp_jobs.gpu_types import CPU, TABLE

Panel = barchart.Panel | stat.Panel | statetimeline.Panel | table.Panel | timeseries.Panel
P = TypeVar("P", barchart.Panel, stat.Panel, statetimeline.Panel, table.Panel, timeseries.Panel)
Steps = Sequence[tuple[float | None, str]]
"""A colour from each value up."""

SOURCE = style.DataSourceRef(type_val="prometheus", uid="${datasource}")
COUNT, SECONDS, SHARE, RATIO = "locale", "s", "percentunit", "suffix:x"
ANY_IS_BAD: Steps = ((None, "text"), (1, "red"))
ROW_JOB = "${__data.fields[0]:percentencode}"
"""In a link, for a matrix whose rows are jobs."""
CHOSEN_JOB = "${job_name:percentencode}"

_FIRST_COLUMN = "row\\type"
"""Grafana's name for it."""


def link(title: str, path: str) -> build.DashboardLink:
    url = "${head:raw}" + path
    return build.DashboardLink(title).type(model.DashboardLinkType.LINK).url(url).target_blank(True)


def matrix(title: str, description: str, query: str, unit: str, rows: str, steps: Steps = ()) -> table.Panel:
    """A column for each GPU type. `query` comes from `by_type`."""
    panel = _as_matrix(_base(table.Panel(), title, description, unit), query).min_width(90)
    panel.override_by_name(_FIRST_COLUMN, _properties({"displayName": rows, "custom.minWidth": 220}))
    if steps:
        panel.thresholds(_thresholds(steps))
        panel.override_by_field_type("number", _properties({"custom.cellOptions": {"type": "color-text"}}))
    return panel.no_value("-")


def worded(panel: table.Panel, colours: Mapping[str, str]) -> table.Panel:
    """Shows the numbers from `coded` as their words."""
    background = {"custom.cellOptions": {"type": "color-background", "mode": "basic"}, "custom.align": "center"}
    panel.thresholds(_thresholds([(None, "transparent")]))
    return panel.override_by_field_type("number", _properties({**background, "mappings": [_words(colours)]}))


def bars(title: str, description: str, query: str, unit: str) -> barchart.Panel:
    """A group for each row, with a bar for each GPU type."""
    panel = _as_matrix(_base(barchart.Panel(), title, description, unit), query).min(0)
    panel.orientation(style.VizOrientation.HORIZONTAL).x_tick_label_max_length(40).show_value(style.VisibilityMode.AUTO)
    return _coloured_by_type(panel.legend(_legend()).tooltip(_tooltip()))


def tiles(title: str, description: str, query: str, unit: str, legend: str = "{{type}}") -> stat.Panel:
    panel = _base(stat.Panel(), title, description, unit).height(4)
    panel.with_target(_target(query).instant().legend_format(legend))
    panel.text_mode(style.BigValueTextMode.VALUE_AND_NAME).graph_mode(style.BigValueGraphMode.NONE)
    panel.color_mode(style.BigValueColorMode.VALUE).reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return _coloured_by_type(panel.orientation(style.VizOrientation.AUTO))


def trend(title: str, description: str, query: str, unit: str, legend: str = "{{type}} {{row}}") -> timeseries.Panel:
    """The legend has to begin with the GPU type, which picks the colour."""
    panel = _base(timeseries.Panel(), title, description, unit).with_target(
        _target(query).range().legend_format(legend)
    )
    panel.draw_style(style.GraphDrawStyle.LINE).line_interpolation(style.LineInterpolation.STEP_AFTER).line_width(2)
    return _coloured_by_type(panel.axis_soft_min(0).legend(_legend()).tooltip(_tooltip()))


def columns(title: str, description: str, query: str, legend: str = "{{type}}") -> timeseries.Panel:
    """Events over time, stacked."""
    panel = trend(title, description, query, COUNT, legend).draw_style(style.GraphDrawStyle.BARS).fill_opacity(80)
    stacked = common.StackingConfig().mode(style.StackingMode.NORMAL).group("A")
    return panel.line_width(0).stacking(stacked).max_data_points(100).decimals(0)


def timeline(title: str, description: str, query: str, legend: str, colours: Mapping[str, str]) -> statetimeline.Panel:
    panel = _base(statetimeline.Panel(), title, description, "none").mappings([_words(colours)])
    panel.with_target(_target(query).range().legend_format(legend)).merge_values(True)
    # Under the usual scheme, by thresholds, this panel ignores the words.
    panel.color_scheme(build.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("text"))
    return panel.show_value(style.VisibilityMode.AUTO).legend(_legend())


def listing(title: str, description: str, query: str, headings: Mapping[str, str], unit: str = "none") -> table.Panel:
    """A row for each series, with a column for each label in `headings`, and for `Value` if that is there."""
    panel = _base(table.Panel(), title, description, unit).with_target(_as_table(query)).min_width(80)
    order = {name: place for place, name in enumerate(headings)}
    return panel.transformations(
        [
            _sorted_by(next(iter(headings))),
            _transform("filterFieldsByName", include={"names": list(headings)}),
            _transform("organize", indexByName=order, renameByName=dict(headings)),
        ]
    )


def colour_words(panel: table.Panel, heading: str, colours: Mapping[str, str]) -> table.Panel:
    mapping = model.ValueMap({word: model.ValueMappingResult(color=colour) for word, colour in colours.items()})
    settings = {"mappings": [mapping], "custom.cellOptions": {"type": "color-text"}}
    return panel.override_by_name(heading, _properties(settings)).thresholds(_thresholds([(None, "text")]))


def _base(panel: P, title: str, description: str, unit: str) -> P:
    panel.title(title).description(description).unit(unit).span(12).height(8)
    if isinstance(panel, table.Panel | barchart.Panel):
        # Or a name or a version that looks like a number would be shown as one, in the panel's unit.
        panel.override_by_field_type("string", _properties({"unit": "string"}))
    return panel.decimals(2) if unit == RATIO else panel


def _target(query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).ref_id("A").expr(query)


def _as_table(query: str) -> prometheus.Dataquery:
    return _target(query).instant().format(PromQueryFormat.TABLE)


def _as_matrix(panel: P, query: str) -> P:
    """The first sort orders the columns, and the second the rows."""
    grouping = _transform("groupingToMatrix", columnField="type", rowField="row", valueField="Value", emptyValue="null")
    return panel.with_target(_as_table(query)).transformations(
        [_sorted_by("type"), grouping, _sorted_by(_FIRST_COLUMN)]
    )


def _coloured_by_type(panel: P) -> P:
    """The head's pages use the same table. Grafana colours a type that Crosswarp does not know by its legend."""
    panel.color_scheme(build.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC_BY_NAME))
    names = defaultdict(list)
    for name in (*(row.name for row in TABLE), CPU):
        names[slot(name)].append(name)
    for place in sorted(names):
        _, on_dark = COLOURS[place]
        colour = {"color": {"mode": "fixed", "fixedColor": on_dark}}
        panel.override_by_regexp(f"/^({'|'.join(names[place])})( .*)?$/", _properties(colour))
    return panel


def _words(colours: Mapping[str, str]) -> model.ValueMap:
    numbered = enumerate(colours.items(), 1)
    return model.ValueMap({str(code): model.ValueMappingResult(word, colour) for code, (word, colour) in numbered})


def _thresholds(steps: Steps) -> build.ThresholdsConfig:
    return (
        build.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps([model.Threshold(*each) for each in steps])
    )


def _properties(settings: Mapping[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value) for name, value in settings.items()]


def _transform(name: str, **options: object) -> model.DataTransformerConfig:
    return model.DataTransformerConfig(name, options=options)


def _sorted_by(field: str) -> model.DataTransformerConfig:
    return _transform("sortBy", sort=[{"field": field}])


def _legend() -> common.VizLegendOptions:
    legend = common.VizLegendOptions().show_legend(True)
    return legend.display_mode(style.LegendDisplayMode.LIST).placement(style.LegendPlacement.BOTTOM)


def _tooltip() -> common.VizTooltipOptions:
    return common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING)
