"""Reads a scrape of the hub's metrics."""

from prometheus_client.parser import text_string_to_metric_families


def samples_in(text):
    """Each value, by its metric's name and then its labels' values, in the order of their names."""
    return {
        (each.name, *(value for _, value in sorted(each.labels.items()))): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }
