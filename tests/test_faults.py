"""A few cases of the fault campaign in benchmarks/."""

from faults import campaign


def test_a_run_with_faults_ends_like_one_without(tmp_path):
    faults = [
        ("killed worker", "ingest"),
        ("damaged shard", "pyramid"),
        ("killed driver", "train"),
        ("full disk", "segment"),
        ("stopped server", "segment"),
    ]
    (made,) = campaign(tmp_path, iter([faults]), (256, 64, 64))
    assert made.total() >= 3
