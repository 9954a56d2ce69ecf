"""The examples' manifests as they are shipped, pointed at local data with flags."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from example_jobs import CHECKS, EXAMPLES, generate, manifest_of, stemmer_wheel
from jobs import TINY_BUFFER, podfold, run_job

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("data"), 10_000)


@pytest.mark.parametrize("example", CHECKS)
def test_an_example_gives_the_right_answer(example, data, tmp_path):
    spec = manifest_of(example)["spec"]
    stemmer_wheel(tmp_path)
    flags = [f"--input={name}={input['url']}" for name, input in spec["inputs"].items()]
    flags += [f"--file={name}={url}" for name, url in spec.get("files", {}).items()]
    flags = [flag.replace("s3://demo", str(data)) for flag in flags]
    done = podfold("run", EXAMPLES / example, *flags, "--output", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    CHECKS[example](data, tmp_path / "out")


@pytest.mark.parametrize("name", ["word-pairs", "latency", "visits", "distinct-sort", "join"])
def test_an_example_gives_the_same_answer_when_everything_spills(name, data, tmp_path):
    spec = manifest_of(f"{name}/job.yaml")["spec"]
    for input in spec["inputs"].values():
        input |= {"url": input["url"].replace("s3://demo", str(data)), "splitSize": "100Ki"}
    spec["output"]["url"] = "out"
    job = run_job(tmp_path, **spec | {"shuffle": TINY_BUFFER | {"partitions": 4}})
    assert job.counters["spills"] > 1
    CHECKS[f"{name}/job.yaml"](data, job.output)


@pytest.mark.soak
def test_five_thousand_small_objects_are_packed_into_a_few_tasks(s3, tmp_path):
    data = generate(tmp_path / "data", 100_000)
    files = list(data.glob("readings/*/*"))
    assert len(files) == 5000

    def upload(path):
        s3.client.put_object(
            Bucket=s3.bucket, Key=str(path.relative_to(data)), Body=path.read_bytes()
        )

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(upload, files))
    places = [f"--input=readings={s3.url}/readings/*/*.jsonl.gz", f"--output={tmp_path}/out"]
    done = podfold("run", EXAMPLES / "cleanup/job.yaml", *places)
    assert done.returncode == 0, done.stderr
    CHECKS["cleanup/job.yaml"](data, tmp_path / "out")
