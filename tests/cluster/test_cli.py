import json

import pytest

import workload
from example_jobs import CHECKS, EXAMPLES, generate, manifest_of, stemmer_wheel
from jobs import write_files, write_manifest

pytestmark = pytest.mark.cluster


def places(namespace, name):
    return {
        "inputs": {"lines": {"url": f"{namespace.url}/in/"}},
        "output": {"url": f"{namespace.url}/{name}/"},
    }


def test_submit_ships_a_package_and_a_failure_can_be_read_after_the_pods(namespace, tmp_path):
    main = "from tools.text import words\ndef job(lines): return lines.map(words)\n"
    broken = "def words(line):\n    print('looking at it')\n    raise KeyError('oops')\n"
    write_files(tmp_path, {"main.py": main, "tools/text.py": broken})
    manifest = write_manifest(tmp_path, module="main", maxAttempts=1, **places(namespace, "test"))
    failed = namespace.podfold("submit", manifest, check=False)
    assert (failed.returncode, "KeyError: 'oops'" in failed.stderr) == (1, True), failed.stderr
    assert "looking at it" in namespace.podfold("logs", "test").stdout

    write_files(tmp_path, {"tools/text.py": "def words(line): return line.split()\n"})
    namespace.podfold("submit", manifest, "--detach")
    assert namespace.podfold("cat", "test", check=False).returncode == 4
    namespace.podfold("logs", "test")
    status = json.loads(namespace.podfold("status", "test", "--wait", "-o", "json").stdout)
    assert status["counters"]["mapOutputRecords"] == workload.WORDS.total()
    assert (
        namespace.podfold("cat", "test").stdout.split() == "".join(workload.FILES.values()).split()
    )
    assert "unchanged" in namespace.podfold("submit", manifest).stderr


def test_a_streaming_command_runs_on_the_cluster_with_one_more_flag(namespace):
    files = ",".join(str(EXAMPLES / "streaming" / name) for name in ("words.py", "total.py"))
    root = namespace.url.replace("s3:", "s3a:")
    flags = "-files", files, "-input", f"{root}/in", "-output", f"{root}/out"
    commands = "-mapper", "words.py", "-combiner", "total.py", "-reducer", "total.py"
    namespace.podfold("streaming", "--cluster", *flags, *commands)
    printed = namespace.podfold("cat", "--built-in", f"{namespace.url}/out").stdout
    assert printed.splitlines() == workload.EXPECTED
    assert namespace.podfold("streaming", "--cluster", *flags, check=False).returncode == 4


def test_the_examples_give_the_right_answers(namespace, tmp_path):
    """Only their URLs change, and pip is pointed at a wheel, since pods here reach no index."""
    data = generate(tmp_path / "data", 4000)
    namespace.podfold("upload", data, namespace.url)
    wheel = stemmer_wheel(tmp_path)
    names = {example: manifest_of(example)["metadata"]["name"] for example in CHECKS}
    env = [{"name": "PIP_NO_INDEX", "value": "1"}, {"name": "PIP_FIND_LINKS", "value": "."}]
    offline = {"podTemplate": {"spec": {"containers": [{"name": "main", "env": env}]}}}
    for example in CHECKS:
        manifest, folder = manifest_of(example), (EXAMPLES / example).parent
        needs_pip = "requirements" in manifest["spec"]
        manifest["spec"] |= offline if needs_pip else {}
        text = json.dumps(manifest).replace("s3://demo", namespace.url)
        write_files(tmp_path, {example: text})
        included = [*folder.glob("*.py"), *[wheel] * needs_pip]
        flags = [f"--include={path}" for path in included]
        namespace.podfold("submit", tmp_path / example, "--detach", *flags)
    for example, name in names.items():
        namespace.podfold("status", name, "--wait")
        namespace.podfold("cat", name, "--to", tmp_path / "out" / name)
        CHECKS[example](data, tmp_path / "out" / name)
