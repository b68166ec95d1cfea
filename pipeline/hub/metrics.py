"""Serves `/metrics` in Prometheus's text format (docs/hub/monitoring.md).

Only requests are counted as they happen. All else is read from the hub's state at each scrape.
Every label's values come from a fixed list, so none holds a name or grows with the fleet.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

import anyio
import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from punchlog.pipeline.hub.endpoints import json_route
from punchlog.pipeline.hub.health import why_not_ready
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.hub.pages.fleet import PAUSE_SECONDS
from punchlog.pipeline.hub.read_api import bearer_token
from punchlog.stages.hub.access import Actor
from punchlog.stages.hub.attention import KINDS, attention
from punchlog.stages.hub.overview import HubOverview
from punchlog.stages.hub.tables import pc_line
from punchlog.stages.projectors.ledger import Ledger
from punchlog.stages.runs import CompressedRuns

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
BUCKET_SECONDS = (0.005, 0.025, 0.05, 0.1, 0.25, 1, 5)
PC_STATES = ("online", "silent", "starting", "unconfirmed")
WAITING_STATES = ("queued", "parked", "held")
PACKS_BETWEEN_PAUSES = 50


@dataclass
class _Scraped(Collector):
    """Metrics that are already collected, in the form that prometheus-client renders."""

    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


class HubMetrics:
    """Counts a hub's requests, and answers scrapes."""

    def __init__(self) -> None:
        # Otherwise each series has a second one, which only says when it began.
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._registry)
        self._requests = prometheus.Counter(
            "punchlog_http_requests",
            "Requests answered.",
            ("route", "status"),
            registry=self._registry,
        )
        self._durations = prometheus.Histogram(
            "punchlog_http_request_duration_seconds",
            "The time taken to answer a request.",
            ("route", "status"),
            registry=self._registry,
            buckets=BUCKET_SECONDS,
        )
        # Looking a series up by its labels would cost more than counting in it does.
        self._series: dict[tuple[str, int], tuple[prometheus.Counter, prometheus.Histogram]] = {}
        # By the token's company: when each pack of the last scrape was queued.
        self._queued_since: dict[str, dict[CompressedRuns, datetime]] = {}

    def record_request(self, route: str, status: int, seconds: float) -> None:
        if (key := (route, status // 100)) not in self._series:
            labels = route, f"{status // 100}xx"
            self._series[key] = self._requests.labels(*labels), self._durations.labels(*labels)
        requests, durations = self._series[key]
        requests.inc()
        durations.observe(seconds)

    def route(self, hub: Hub) -> Route:
        return json_route(hub, "GET", "/metrics", self._scrape)

    async def _scrape(self, hub: Hub, request: Request) -> Response:
        """Answers `GET /metrics`. A company's token gets only that company's figures."""
        token = bearer_token(hub, request, is_for_metrics=True)
        view = hub.overview(Actor(token.name, token.company))
        await anyio.sleep(PAUSE_SECONDS)
        kinds = Counter(item.kind for item in attention(view))
        await anyio.sleep(PAUSE_SECONDS)
        ledgers = [state.ledger for logs in view.logs.values() for state in logs.values()]
        metrics = [
            *_punch_metrics(ledgers),
            *_pc_metrics(view),
            _by_label("punchlog_attention_items", "What needs a person.", "kind", KINDS, kinds),
            GaugeMetricFamily(
                "punchlog_storage_faults", "Logs that cannot be saved now.", len(view.unsaved)
            ),
        ]
        await anyio.sleep(PAUSE_SECONDS)
        oldest = await self._oldest_queued(token.company, ledgers)
        metrics.append(
            GaugeMetricFamily(
                "punchlog_oldest_queued_punch_age_seconds",
                "The longest that a punch has been in the hub's queue.",
                max((view.now - oldest).total_seconds(), 0) if oldest else 0,
            )
        )
        if not token.company:
            is_ready = not why_not_ready(hub)
            metrics.append(GaugeMetricFamily("punchlog_ready", "1 if the hub is ready.", is_ready))
            metrics += self._registry.collect()
        body = prometheus.generate_latest(_Scraped(metrics))
        return Response(body, 200, {"cache-control": "no-store"}, CONTENT_TYPE)

    async def _oldest_queued(self, company: str, ledgers: list[Ledger]) -> datetime | None:
        """Returns when the punch that has waited longest was queued.

        A long outage leaves thousands of packs, so each is decompressed in only one scrape.
        """
        queues = [ledger.queued for ledger in ledgers if ledger.queued.count]
        times = [run.since for queue in queues for run in queue.unpacked()]
        packs = [pack for queue in queues for pack in queue.packs]
        before = self._queued_since.get(company, {})
        known = {pack: before[pack] for pack in packs if pack in before}
        for number, pack in enumerate([pack for pack in packs if pack not in known], 1):
            known[pack] = min(run.since for run in pack.runs())
            if number % PACKS_BETWEEN_PAUSES == 0:
                await anyio.sleep(PAUSE_SECONDS)
        self._queued_since[company] = known
        return min([*times, *known.values()], default=None)


def _punch_metrics(ledgers: list[Ledger]) -> list[Metric]:
    received = sum(ledger.recorded for ledger in ledgers)
    waiting = {
        state: sum(getattr(ledger, state).count for ledger in ledgers) for state in WAITING_STATES
    }
    return [
        CounterMetricFamily("punchlog_punches_received", "Punches in the hub's logs.", received),
        _by_label("punchlog_hub_punches", "Punches waiting on the hub.", "state", waiting, waiting),
    ]


def _pc_metrics(view: HubOverview) -> list[Metric]:
    lines = [pc_line(view, pc) for pc in view.pcs.values() if pc.row.standing != "revoked"]
    states = Counter(line.state for line in lines)
    # The counts are each PC's own word, and one beyond a float's range would fail every scrape.
    waiting = {
        state: min(max(sum(getattr(line, state) for line in lines), 0), 2**53)
        for state in WAITING_STATES
    }
    return [
        _by_label("punchlog_pcs", "Paired PCs.", "state", PC_STATES, states),
        _by_label("punchlog_pc_punches", "Punches waiting on PCs.", "state", waiting, waiting),
    ]


def _by_label(
    name: str, description: str, label: str, values: Iterable[str], counts: Mapping[str, int]
) -> Metric:
    """Returns a gauge with a series for each of a label's values, even where the count is 0."""
    gauge = GaugeMetricFamily(name, description, labels=[label])
    for value in values:
        gauge.add_metric([value], counts[value])
    return gauge
