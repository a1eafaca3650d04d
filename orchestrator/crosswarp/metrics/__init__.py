"""Prometheus metrics. Counters are stored with the events that they count; gauges come from summaries of runs."""

from crosswarp.metrics.counting import of_event, of_lease, of_new_crashes, of_verdict
from crosswarp.metrics.labels import Labels, labels_of

__all__ = ["Labels", "labels_of", "of_event", "of_lease", "of_new_crashes", "of_verdict"]
