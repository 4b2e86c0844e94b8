"""The metrics of a report. The loop makes the same choice, so it is made in `statistics`."""

from dispatcher.statistics.metrics import TIMINGS, Metric, choose_metrics, numbers_in, values_of

__all__ = ["TIMINGS", "Metric", "choose_metrics", "numbers_in", "values_of"]
