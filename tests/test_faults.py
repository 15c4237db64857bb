"""A few cases of the fault campaign in benchmarks/."""

import pytest
from faults import campaign
from small_disk import Disk


def test_a_run_with_faults_ends_like_one_without(tmp_path):
    faults = [
        ("killed worker", "ingest"),
        ("damaged shard", "pyramid"),
        ("killed driver", "train"),
        ("full disk", "segment"),
        ("stopped server", "segment"),
    ]
    with Disk.if_possible(tmp_path / "trial") as disk:
        possible = [fault for fault in faults if disk or fault[0] != "full disk"]
    (made,) = campaign(tmp_path, iter([possible]), (256, 64, 64), is_held=True)
    assert made == dict.fromkeys(possible, 1)
    if possible != faults:
        pytest.skip("four faults struck, but the full disk needs a tmpfs, which cannot be mounted here")
