"""Advice is a function of the history, so these tests write histories of jobs with one problem."""

import pytest

from podfold.cli.display.summary import format_summary
from podfold.client.advice import advise
from podfold.client.summary import Summary
from podfold.coordinator.incremental.summary import about_reuse
from podfold.protocol.history import AttemptRecord, History, RoleRecord, StepRecord
from podfold.protocol.pieces import Entry, Piece, Split
from podfold.protocol.pods import Outcome
from podfold.protocol.shapes import StepShape
from podfold.protocol.usage import Usage

PARSE = "parse (job.py, line 3)"
GIB = 1 << 30
ROLES = {"mapper": RoleRecord(4, 1, GIB), "reducer": RoleRecord(4, 1, GIB)}
COUNTERS = {"mapOutputRecords": 4_000_000, "reduceInputGroups": 1_000_000}


def attempt(kind, index, started, seconds, *, shares=None, usage=(), **fields):
    shares = shares or {PARSE: 0.5, "shuffle": 0.3, "reading": 0.15, "store": 0.05}
    used = {"cpu_seconds": seconds, "peak_bytes": GIB // 4, "records": 2_000_000} | dict(usage)
    role = "mapper" if kind == "map" else "reducer"
    fields = {"outcome": "succeeded", "role": role, "pod": f"{role}-{index % 4}"} | fields
    if kind == "map":
        fields = {"files": (f"s3://b/in/{index}.txt",), "file_count": 1} | fields
    sampled = {name: share * seconds for name, share in shares.items()}
    return AttemptRecord(
        *(f"{kind}-{index}", 0, kind, index, "node"),
        started=started,
        ended=started + seconds,
        usage=Usage(seconds=sampled, **used),
        **fields,
    )


def maps(start=0, **fields):
    return [attempt("map", n, start + 20 * (n // 4), 20, **fields) for n in range(8)]


def reduces(start=40, last=10):
    return [attempt("reduce", n, start, last if n == 3 else 10) for n in range(4)]


def history(attempts, label="in -> map(parse) -> reduce(total)", message="", step=(), **fields):
    figures = {"counters": COUNTERS, "partition_records": [10**6] * 4, "hot_keys": []} | dict(step)
    steps = [StepRecord(label, partition_bytes=[1] * 4, **figures)]
    ended = max(each.ended for each in attempts)
    fields = {"roles": ROLES} | fields
    return History(1, "run", "job", 0, ended, Outcome(True, message), steps, attempts, **fields)


def only(*arguments, **fields):
    [finding] = advise(history(*arguments, **fields))
    return finding


def test_a_healthy_job_gets_no_advice():
    assert advise(history(maps() + reduces())) == []
    assert advise(history(maps(10, waited=10) + reduces(50))) == []


def test_a_problem_that_costs_little_is_not_mentioned():
    brief = [attempt("map", 0, 0, 2, shares={PARSE: 1}, usage={"records": 1})]
    assert advise(history(brief)) == []


@pytest.mark.parametrize(
    ("usage", "roles", "remedy"),
    [
        ({}, ROLES, "more `mapper.replicas`"),
        ({"cpu_seconds": 1}, ROLES, "run more tasks at once with `mapper.tasksPerPod`"),
        ({"cpu_seconds": 1}, {"mapper": RoleRecord(4, 1, 0, "nvidia.com/gpu")}, "larger batches"),
    ],
)
def test_an_expensive_function_is_named(usage, roles, remedy):
    slow = maps(shares={PARSE: 0.9, "reading": 0.1}, usage={"records": 1000} | usage)
    finding = only(slow, roles=roles)
    assert finding.cause.startswith(f"`{PARSE}` is expensive, in step 1. It takes 18.00 ms for")
    assert finding.seconds == pytest.approx(36)
    assert remedy in finding.remedy


def test_code_is_not_blamed_for_a_busy_machine():
    usage = {"records": 100_000, "cpu_seconds": 2, "starved_seconds": 18}
    assert "wait for a core" in only(maps(usage=usage)).cause


@pytest.mark.parametrize(
    ("label", "remedy"),
    [
        ("a + b -> join(inner)", "broadcast=True"),
        ("in -> reduce(total)", "`combiner=`"),
        ("in -> the mapper `cat` -> the reducer `wc`", "`-combiner`"),
        ("in -> sort()", "sort key"),
    ],
)
def test_a_hot_key_gets_a_remedy_that_its_step_can_take(label, remedy):
    step = {"partition_records": [10**5] * 3 + [37 * 10**5], "hot_keys": [("", 36 * 10**5)]}
    finding = only(maps() + reduces(last=100), label, step=step)
    assert "hot key has about 90%" in finding.cause
    assert remedy in finding.remedy
    assert ("combiner" in finding.remedy) == ("combiner" in remedy)


@pytest.mark.parametrize(
    ("files", "remedy"),
    [(("s3://b/big.gz",), "several files"), (("s3://b/big",), "`splitSize`"), ((), "repartition")],
)
def test_idle_slots_name_the_task_that_was_waited_for(files, remedy):
    long = attempt("map", 9, 20, 80, files=files, file_count=len(files))
    finding = only([*maps()[:7], long])
    assert all(part in finding.cause for part in ("map task 9", *files))
    assert (finding.seconds, remedy in finding.remedy) == (45, True)


def test_waiting_for_a_gpu_names_the_pool():
    roles = {"pool-gpu": RoleRecord(1, 1, 0, "nvidia.com/gpu")}
    finding = only([attempt("map", 0, 300, 20, role="pool-gpu", waited=300)], roles=roles)
    assert (finding.seconds, "`pools.gpu` pod with nvidia.com/gpu" in finding.cause) == (300, True)


def test_tasks_that_queue_for_pods_which_never_come_are_not_called_long():
    finding = only([attempt("map", n, 4 * n, 4, pod="alone") for n in range(20)])
    assert ("1 pod of 4" in finding.cause, "quota" in finding.remedy) == (True, True)


def test_memory_near_its_limit_is_a_risk_though_it_cost_nothing():
    roles = {"mapper": RoleRecord(2, 2, GIB)}
    finding = only(maps(usage={"peak_bytes": 480 << 20}), roles=roles)
    assert (finding.is_risk, "960 MiB of 1,024 MiB" in finding.cause) == (True, True)


@pytest.mark.parametrize(
    ("named", "sampled"),
    [("add", "add (job.py, line 9)"), ("<lambda line 9>", "<lambda> (job.py, line 9)")],
)
def test_only_a_combiner_that_removes_little_is_pointed_out(named, sampled):
    def advice(left):
        combined = {"combineInputRecords": 4_000_000, "combineOutputRecords": left}
        attempts = maps(shares={sampled: 0.4, "shuffle": 0.6}) + reduces()
        label = f"in -> reduce(total, combiner={named})"
        return advise(history(attempts, label, step={"counters": COUNTERS | combined}))

    [finding] = advice(3_960_000)
    assert finding.cause == "The combiner of step 1 removed 1% of the records."
    assert finding.seconds == 16
    assert advice(1_000_000) == []


def test_a_missing_combiner_is_suggested_for_a_reduce_but_not_for_a_join():
    step = {"counters": COUNTERS | {"reduceInputGroups": 100}}
    assert "`combiner=`" in only(maps() + reduces(), step=step).remedy
    assert advise(history(maps() + reduces(), "a + b -> join(inner)", step=step)) == []


def test_many_spills_suggest_a_larger_buffer():
    step = {"counters": COUNTERS | {"spills": 400}}
    assert "sortBuffer" in only(maps() + reduces(), step=step).remedy


def test_waiting_for_small_files_suggests_larger_ones():
    assert "5,000 small files" in only(maps(shares={"store": 1}, file_count=5000)).remedy


def test_work_that_was_done_again_is_counted():
    failed = [attempt("map", n, 0, 20, outcome="failed") for n in range(4)]
    assert only(failed + maps(20)).seconds == 20


def test_a_run_that_reused_nothing_says_why_unless_it_is_the_first():
    def advice(why):
        split = Split(0, [Piece(Entry("in/a", 1, ""), 0, 1)])
        about = about_reuse([StepShape("", ["in"], True)], {0: ([split], [])}, why, ())
        return advise(history(maps(), message=f"wrote 1 file to out; {about}"))

    [finding] = advice("the image changed")
    assert finding.cause == "Nothing was reused, because the image changed."
    assert finding.seconds == 40
    assert advice("nothing is kept in out/_podfold/kept yet") == advice("") == []


@pytest.mark.parametrize("seconds", [5, 600])
def test_a_long_run_on_a_cluster_points_to_its_report(seconds):
    summary = Summary(name="logs", namespace="team", phase="Succeeded", seconds=seconds)
    assert ("`podfold report logs -n team`" in format_summary(summary)) == (seconds == 600)
