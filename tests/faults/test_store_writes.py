"""A fault after each store write in turn, in real processes, on every kind of store.

The S3 store is SeaweedFS behind AWS's rule for uploads whose key has changed.
"""

import itertools
import signal

import pytest

from probe_job import Site, until
from rig import Fault

pytestmark = pytest.mark.slow


def on_stores(*, s3=(), blobs=()):
    """The arguments are further marks: `blobs` for Azure and Google's store."""
    stores = ["files", pytest.param("s3", marks=[pytest.mark.s3, *s3])]
    stores += [pytest.param(name, marks=blobs) for name in ("azure", "gcs")]
    stores.append(pytest.param("hdfs", marks=pytest.mark.soak))
    return pytest.mark.parametrize("folder_url", stores, indirect=True)


def each_write(effect, folder_url, tmp_path):
    """A fresh site and a fault for write 1, 2, ..., until a run has fewer writes than that."""
    for count in itertools.count(1):
        fault = Fault(effect, after=count)
        yield Site(f"{folder_url}/{count}", tmp_path / str(count)), fault
        if not fault.struck:
            assert count > 1
            return


@pytest.mark.parametrize("effect", ["kill", "lose the reply"])
@on_stores(blobs=pytest.mark.soak)
def test_a_coordinator_that_fails_after_any_write_still_replaces_the_output_whole(
    effect, folder_url, tmp_path, rigs
):
    for site, fault in each_write(effect, folder_url, tmp_path):
        site.put_old_output()
        rig = rigs(site, site.spec(replace=True, maxAttempts=1))
        rig.start_coordinator(fault)
        rig.start_worker()
        if not rig.finish():
            assert site.committed() in ("old", None, "")
            rig.start_coordinator()
        assert rig.finish().succeeded, rig.outcome
        site.assert_exact()
        rig.close()


@on_stores(s3=[pytest.mark.soak], blobs=pytest.mark.soak)
def test_a_coordinator_that_wakes_after_any_write_cannot_harm_a_later_output(
    folder_url, tmp_path, rigs
):
    for site, fault in each_write("freeze", folder_url, tmp_path):
        site.put_old_output()
        rig = rigs(site, site.spec(replace=True, maxAttempts=1))
        zombie = rig.start_coordinator(fault)
        rig.start_worker()
        rig.until(lambda zombie=zombie: zombie.frozen)
        if fault.struck:
            rig.start_coordinator()
        assert rig.finish().succeeded, rig.outcome
        site.assert_exact()

        later = rigs(site, site.spec(tag="later", replace=True))
        later.start_coordinator()
        later.start_worker()
        assert later.finish().succeeded, later.outcome
        zombie.send(signal.SIGCONT)
        until(lambda zombie=zombie: zombie.ended)
        assert site.committed() == "later"
        assert site.litter() == []
        rig.close()
        later.close()


@pytest.mark.parametrize("effect", ["kill", "lose the reply"])
@on_stores()
def test_a_task_that_fails_after_any_write_counts_once(effect, folder_url, tmp_path, rigs):
    for site, fault in each_write(effect, folder_url, tmp_path):
        rig = rigs(site, site.spec(maxAttempts=2 if effect == "kill" else 1))
        rig.start_coordinator()
        rig.start_worker(fault)
        assert rig.finish().succeeded, rig.outcome
        site.assert_exact()
        rig.close()


@pytest.mark.parametrize("folder_url", ["hdfs"], indirect=True)
def test_a_successor_that_finds_the_output_committed_leaves_no_lease(folder_url, tmp_path, rigs):
    site = Site(folder_url, tmp_path)
    rig = rigs(site, site.spec())
    rig.start_coordinator(fault := Fault("kill", after=f"publish {site.output}/_SUCCESS"))
    rig.start_worker()
    assert not rig.finish()
    assert fault.struck
    rig.start_coordinator()
    assert rig.finish().succeeded, rig.outcome
    site.assert_exact()
