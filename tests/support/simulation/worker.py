"""A worker that speaks the real protocol, and whose tasks move numbered records about.

Its mapper is not deterministic: every attempt sends each record to a random partition.
"""

from msgspec import json

from podfold.errors import NotFound, StoreUnavailable
from podfold.protocol import tasks
from podfold.protocol.pieces import Piece
from podfold.protocol.products import Bundle, BundleList, Held, Listing, Part, Stored
from podfold.protocol.reports import Failure, Outlook, Report, Running, Success
from podfold.tables.layout import OutputLayout

RECORDS_PER_FILE = 3


def records_of(run_id, file):
    return [f"{run_id} {file.node} {file.url} {n}" for n in range(RECORDS_PER_FILE)]


def own(records, share):
    return [each for number, each in enumerate(records) if not share or share.holds(number)]


class Worker:
    spare_bytes = 0
    patience_seconds = 2.5  # for an answer

    def __init__(self, job, pod, node, role):
        self.job, self.world = job, job.world
        self.pod, self.node, self.role = pod, node, role
        self._slots = job.run.spec.roles[role or "mapper"].slots
        self.alive = True
        self.frozen_until = 0
        self.slow = False
        self.bundles = {}  # the sidecar's, which outlive the container
        self.restart()

    def restart(self):
        self._incarnation = self.job.new_name("life")
        self._sequence = 0
        self._running, self._results, self._held, self._outlooks = {}, {}, {}, {}
        self.world.after(1, self._report_if_unanswered, self._incarnation, 0)

    def _postponed(self, action, *args):
        if self.alive and self.world.time < self.frozen_until:
            self.world.after(self.frozen_until - self.world.time + 0.001, action, *args)
        return not self.alive or self.world.time < self.frozen_until

    def _report(self):
        self._sequence += 1
        report = Report(
            self.pod,
            self._incarnation,
            self._sequence,
            self.node,
            self.role,
            self._slots,
            self.pod if self.role == "mapper" else None,
            [
                Running(each, 0, self._sequence, 0, self._outlooks.get(each))
                for each in self._running
            ],
            list(self._results.values()),
            self.spare_bytes,
        )
        self.world.send(self.job.coordinator.work, report, self._obey)
        request = self._incarnation, self._sequence
        self.world.after(self.patience_seconds, self._report_if_unanswered, *request)

    def _report_if_unanswered(self, *request):
        latest = request == (self._incarnation, self._sequence)
        if latest and not self._postponed(self._report_if_unanswered, *request):
            self._report()

    def _obey(self, report, orders):
        hung_up = (report.incarnation, report.sequence) != (self._incarnation, self._sequence)
        if hung_up or self._postponed(self._obey, report, orders):
            return
        if orders.dismissed:
            self.job.remove_pod(self)
            return
        self._results.clear()
        for possessions in (self._running, self._held, self.bundles):
            for attempt in possessions and possessions.keys() - orders.keep:
                del possessions[attempt]
        for assignment in orders.start:
            if assignment.attempt not in self._running:
                self.job.check_place(assignment.task, self.role)
                self._running[assignment.attempt] = assignment
                seconds = self.duration(assignment.task)
                if outlook := self.job.expense and self._outlook(assignment.task):
                    self._outlooks[assignment.attempt] = outlook
                    seconds += self.world.random.uniform(0, 6)  # It may end as it is recut.
                self.world.after(seconds, self._finish, assignment)
        assert len(self._running) <= report.slots, "a worker was given more tasks than slots"
        self._report()

    def _outlook(self, task):
        """Its count of the records is drawn at random, since no result may depend on it."""
        random = self.world.random
        if not isinstance(task, tasks.MapTask | tasks.ReduceTask):
            return None
        if random.random() > self.job.expense or len(task.branching) > 2:
            return None
        is_map = isinstance(task, tasks.MapTask)
        share = task.split.share if is_map else task.share
        records = random.randrange(1, 8)
        if share and (is_map or not share.is_last):
            records = share.stop - share.first
        between_pieces = is_map and not share and random.random() < 0.3
        return Outlook(60, records, 0, between_pieces, is_guess=random.random() < 0.2)

    def duration(self, task):
        if self.job.is_long(task):
            return self.job.long_seconds
        return self.world.random.uniform(0.1, 1.5) * (40 if self.slow else 1)

    def _finish(self, assignment):
        attempt = assignment.attempt
        if self._running.get(attempt) is not assignment:
            return
        if self._postponed(self._finish, assignment):
            return
        del self._running[attempt]
        try:
            self.world.check_store()
            self.job.check_blip(assignment.task)
            self._results[attempt] = self.perform(assignment)
        except StoreUnavailable as error:
            self._results[attempt] = Failure(attempt, "unavailable", "Storage", str(error))
        except NotFound as error:
            kind = "final" if "/steps/" in str(error) else "lost"  # A step cannot run again.
            self._results[attempt] = Failure(attempt, kind, "Storage", "gone", lost=str(error))
        self._report()

    def perform(self, assignment):
        attempt, task, job = assignment.attempt, assignment.task, self.job
        match task:
            case tasks.ListTask():
                assert task.node == self.node
                return Success(attempt, Listing(job.files_on(self.node)))
            case tasks.MapTask() if job.mapper_fails(task):
                return Failure(attempt, "charged", "UserCode", "ValueError")
            case tasks.MapTask():
                records = [each for p in task.split.pieces for each in self._read(p, assignment)]
                records = own(records, task.split.share)
                if task.partitions:
                    draw = self.world.random.randrange
                    self._held[attempt] = [(draw(task.partitions), each) for each in records]
                product = Held(1) if task.partitions else self._write(assignment, records)
                return Success(attempt, product, {"mapInputRecords": len(records)})
            case tasks.BundleTask():
                return Success(attempt, self._bundle(attempt, task))
            case tasks.MergeTask():
                wanted = range(*task.only or (0, task.partitions))
                pairs = [pair for pair in self._fetch_all(task.bundles) if pair[0] in wanted]
                url = self._store(attempt, task, pairs)
                return Success(attempt, Bundle(url, 1, task.only))
            case tasks.ListBundlesTask():
                return Success(attempt, BundleList(self._store(attempt, task, task.bundles)))
            case tasks.ReduceTask():
                pairs = self._fetch_all(self._bundles_of(task))
                records = [record for partition, record in pairs if partition == task.index]
                records = own(sorted(records), task.share)
                product = self._write(assignment, records)
                return Success(attempt, product, {"reduceOutputRecords": len(records)})

    def _read(self, piece, assignment):
        file = piece.file
        if file.node and file.node != self.node:
            assert (
                self._sidecar(assignment.sidecar, StoreUnavailable("no answer")).node == file.node
            )
        if "/steps/" in file.url:
            return json.decode(self.world.store.read(file.url))
        return records_of(self.job.run.id, file)

    def _bundle(self, attempt, task):
        for held in task.held:
            if held not in self._held:
                raise NotFound(held)
        pairs = [pair for held in task.held for pair in self._held[held]]
        run = self.job.run
        if run.spec.shuffle.mode == "Sidecar" and self.role == "mapper" and not task.to_store:
            self.bundles[attempt] = pairs
            return Bundle(f"sidecar://{self.pod}/{attempt}", 1)
        return Bundle(self._store(attempt, task, pairs), 1)

    def _store(self, attempt, task, content):
        url = f"{self.job.run.scratch_url}/shuffle/{task.step}/{attempt}"
        self.world.note_write(self.job.run.id, url)
        self.world.store.put(url, json.encode(content))
        return url

    def _bundles_of(self, task):
        if task.list_url is None:
            return task.bundles
        listed = json.decode(self.world.store.read(task.list_url), type=list[Bundle])
        return [bundle for bundle in listed if bundle.holds_any(task.span)]

    def _fetch_all(self, bundles):
        return [pair for bundle in bundles for pair in self._fetch(bundle.url)]

    def _fetch(self, url):
        if not url.startswith("sidecar://"):
            return json.decode(self.world.store.read(url))
        pod, attempt = url.split("/")[2:]
        bundles = self._sidecar(pod, NotFound(url)).bundles
        if attempt not in bundles:
            raise NotFound(url)
        return bundles[attempt]

    def _sidecar(self, pod, error):
        worker = self.job.pods.get(pod)
        if worker is None or self.world.time < worker.frozen_until:
            raise error
        return worker

    def _write(self, assignment, records):
        attempt, task, run = assignment.attempt, assignment.task, self.job.run
        last = task.step == len(self.job.shapes) - 1
        url = f"{run.scratch_url}/steps/{task.step}/{attempt}"
        if last:
            layout = OutputLayout(run.output_url, assignment.tag)
            url = layout.part_url(task.index, run.spec.output, branching=task.branching)
        writer = self.world.store.create(url, attempt)
        writer.write(json.encode(records))
        if last:
            upload = writer.finish()
            self.world.note_write(run.id, upload.handle)
            return Part([upload])
        self.world.note_write(run.id, url)
        file = writer.save(durable=True)
        return Stored([Piece(file, 0, file.size)])
