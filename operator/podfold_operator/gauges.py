"""The metrics that come from the latest listing. They go when their jobs do."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import get_args

from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from podfold.spec.manifest import CRON_LABEL
from podfold.spec.status import JobStatus, Phase
from podfold_operator.kube.objects import CronResource, JobResource
from podfold_operator.metrics import FIGURES, run_seconds, start_at_zero

MOST_NAMES = 100  # in each namespace, of jobs and schedules whose last run is shown


class JobGauges(Collector):
    def __init__(self) -> None:
        self._gauges: list[GaugeMetricFamily] = []

    def update(self, jobs: list[JobResource], crons: list[CronResource]) -> None:
        for meta in [job.metadata for job in jobs] + [cron.metadata for cron in crons]:
            start_at_zero(meta.namespace)
        self._gauges = [*_of_jobs(jobs), *_of_last_runs(jobs), _of_schedules(crons)]

    def collect(self) -> list[GaugeMetricFamily]:
        return self._gauges


def _gauge(
    name: str, meaning: str, label: str, values: Mapping[tuple[str, str], float]
) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"podfold_{name}", meaning, labels=["namespace", label])
    for labels, value in values.items():
        gauge.add_metric(labels, value)
    return gauge


def _of_jobs(jobs: list[JobResource]) -> Iterator[GaugeMetricFamily]:
    states = [(job.metadata.namespace, job.status) for job in jobs]
    phases = {(namespace, phase): 0 for namespace, _ in states for phase in get_args(Phase)}
    phases |= Counter((namespace, status.phase or "Pending") for namespace, status in states)
    yield _gauge("jobs", "Jobs, by phase.", "phase", phases)
    reasons = Counter(
        (namespace, s.reason) for namespace, s in states if s.reason and not s.finished
    )
    yield _gauge("jobs_waiting", "Jobs, by what they wait for.", "reason", reasons)


def _of_last_runs(jobs: list[JobResource]) -> Iterator[GaugeMetricFamily]:
    """A schedule's jobs share its name, so that a tick adds no series."""
    newest: defaultdict[str, dict[str, JobStatus]] = defaultdict(dict)
    succeeded = [job for job in jobs if job.status.phase == "Succeeded"]
    for job in sorted(succeeded, key=_end, reverse=True):
        meta = job.metadata
        if len(names := newest[meta.namespace]) < MOST_NAMES:
            names.setdefault(meta.labels.get(CRON_LABEL, meta.name), job.status)
    runs = {(ns, name): status for ns, names in newest.items() for name, status in names.items()}
    seconds = {key: run_seconds(status) for key, status in runs.items()}
    yield _gauge("last_run_duration_seconds", "How long the last success took.", "name", seconds)
    for name, (counter, meaning) in FIGURES.items():
        counts = {key: status.counters.get(counter, 0) for key, status in runs.items()}
        yield _gauge(f"last_run_{name}", f"{meaning}, in the last success.", "name", counts)


def _end(job: JobResource) -> datetime:
    return job.status.completion_time or job.metadata.creation_timestamp


def _of_schedules(crons: list[CronResource]) -> GaugeMetricFamily:
    labels = ["namespace", "schedule", "reason"]
    gauge = GaugeMetricFamily("podfold_schedule_stalled", "1 while it has a reason.", labels=labels)
    for cron in crons:
        if reason := cron.status.reason:
            gauge.add_metric([cron.metadata.namespace, cron.metadata.name, reason], 1)
    return gauge


GAUGES = JobGauges()
REGISTRY.register(GAUGES)
