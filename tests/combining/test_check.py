import random

import pytest

from jobs import podfold, write_files, write_manifest

_random = random.Random(3)
TEXT = "".join(f"k{_random.randrange(20)} {_random.randrange(100)}\n" for _ in range(2000))


def check(folder, step, value="int(number)", text=TEXT):
    code = f"""
        import statistics
        from podfold import agg

        def pairs(line):
            key, number = line.split()
            yield key, {value}

        def by(function):
            return lambda key, values: [(key, function(list(values)))]

        def both(function):
            return dict(function=by(function), combiner=by(function))

        def job(lines):
            return lines.map(pairs).{step}
    """
    write_files(folder, {"in/input.txt": text})
    done = podfold("check", write_manifest(folder, code))
    assert sorted(path.name for path in folder.iterdir()) == ["in", "job.yaml"]
    return done


@pytest.mark.parametrize(
    ("step", "remedy"),
    [
        ("reduce(**both(statistics.fmean))", "use `agg.mean()`"),
        ("reduce(**both(statistics.median))", "median of medians"),
        ("reduce(**both(lambda v: v[0]))", "no first or last"),
        ("reduce(**both(len))", "use `agg.count()`"),
        ("reduce(by(sum), combiner=lambda k, v: [(k, n) for n in [sum(v)] if n > 50])", "drops"),
        ("reduce(by(lambda v: v[0]), combiner=by(sum))", "may not run at all"),
    ],
)
def test_a_wrong_combiner_is_caught_with_its_remedy(tmp_path, step, remedy):
    done = check(tmp_path, step)
    assert (done.returncode, remedy in done.stdout) == (1, True), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("step", "value"),
    [
        ("reduce(**both(sum))", "int(number) / 7 - 7"),
        ("reduce(**both(max))", "int(number)"),
        ("reduce(**both(lambda v: set().union(*v)))", "{number}"),
        ("aggregate(agg.quantiles(0.5))", "int(number)"),
        ("sort()", "number"),
    ],
)
def test_a_lawful_job_passes(tmp_path, step, value):
    done = check(tmp_path, step, value)
    assert (done.returncode, "0 faults, 0 warnings" in done.stdout) == (0, True), done.stdout


def test_items_that_only_change_places_are_a_warning(tmp_path):
    done = check(tmp_path, "reduce(**both(lambda v: sum(v, [])))", "[number]")
    assert (done.returncode, "0 faults, 1 warning" in done.stdout) == (0, True), done.stdout


def test_a_filter_that_only_a_large_total_meets_is_caught(tmp_path):
    capped = "lambda key, ones: [(key, n) for n in [sum(ones)] if n <= 250]"
    done = check(tmp_path, f"reduce({capped}, combiner={capped})", text="hot 1\n" * 400)
    assert (done.returncode, "FAULT: for the key 'hot'" in done.stdout) == (1, True), done.stdout
