"""The driver's memory does not grow with the number of blocks, and what it stores does not depend on that."""

import gc
import json
import multiprocessing
import sys
import tracemalloc
from functools import partial

import pytest
from simulated import STEPS, InProcess, first_run, resumed_run

from mummyseg.core import disk_dict, lazy
from mummyseg.core.disk_dict import DiskDict
from mummyseg.core.errors import ResourceError
from mummyseg.core.keys import digest, long_digest
from mummyseg.execution.ledger import Done, Failed, Ledger, Plan
from mummyseg.execution.runner import Runner
from mummyseg.project import published_record
from mummyseg.project.folder import Project
from mummyseg.stages import verify


def shrink_buffers(monkeypatch):
    """So that a few blocks fill them."""
    monkeypatch.setattr(disk_dict, "_MOST_IN_MEMORY", 4)
    monkeypatch.setattr(lazy, "_ITEMS_IN_A_PIECE", 4)
    monkeypatch.setattr(published_record, "_BYTES_READ", 50)
    monkeypatch.setattr(verify, "_MOST_RECORDS_OF_A_JOB", 4)


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    shrink_buffers(monkeypatch)


def peaks(folder, grid):
    found = {}
    with Runner(InProcess()) as runner:
        for name, step in STEPS.items():
            gc.collect()
            tracemalloc.start()
            try:
                step(Project(folder), runner, grid)
                found[name] = tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()
    return found


def growth_per_block(tmp_path):
    shrink_buffers(monkeypatch := pytest.MonkeyPatch())
    # Each of these has a bounded buffer, which would hide 1,000 names or still be filling.
    monkeypatch.setattr("mummyseg.core.keys._BYTES_READ", 1024)
    monkeypatch.setattr("rich.progress.Progress.advance", lambda *_: None)
    monkeypatch.setattr(sys, "intern", str)  # Python's table of the parts of paths is made anew now and then.
    peaks(tmp_path / "imports", (1, 1, 2))
    few, many = peaks(tmp_path / "few", (2, 10, 10)), peaks(tmp_path / "many", (12, 10, 10))
    return {name: (many[name] - few[name]) / 1000 for name in STEPS}


def test_no_step_takes_more_memory_for_more_blocks(tmp_path):
    # In a new process, since the threads of the other tests' scheduler would be counted too.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        bytes_per_block = pool.apply(growth_per_block, [tmp_path])
    assert max(bytes_per_block.values()) < 50, bytes_per_block  # A block's name alone takes 75.


def test_the_scheduler_keeps_nothing_of_a_task(runner, monkeypatch):
    monkeypatch.setattr("mummyseg.execution.runner._SECONDS_BETWEEN_TENDING", 0.1)

    def objects_after(tasks):
        assert sum(result for _, result in runner.stream([partial(abs, -1)] * tasks)) == tasks
        gc.collect()
        return sys.getallocatedblocks()

    before = objects_after(200)
    assert objects_after(500) - before < 2 * 500  # With Dask's defaults it keeps six.


@pytest.mark.parametrize("count", [0, 3, 4, 5, 23])
def test_a_disk_dict_and_its_digest_are_as_a_dict_and_its_own(count):
    plain = {f"{'zµ😀A'[at % 4]}{at * 7}": {"b": [at, "x"], "a": None} for at in range(count)}
    kept = DiskDict(plain.items())
    for each in (plain, kept):
        for name in list(each)[:2]:
            each[name] = {}
        for name in list(each)[1::3]:
            del each[name]
    assert bool(kept) == bool(plain) and "other" not in kept and kept.get("other") is None
    assert all(kept[name] == value for name, value in plain.items())
    assert list(kept.copy().items()) == list(plain.items()) and len(kept) == len(plain)
    assert long_digest(dict, kept.sorted_items()) == digest(plain)
    assert long_digest(list, kept.sorted_items()) == digest(sorted(plain.items()))


def test_a_full_temporary_folder_is_explained(monkeypatch):
    monkeypatch.setattr(disk_dict, "_SET_UP", "PRAGMA max_page_count = 5;" + disk_dict._SET_UP)
    with pytest.raises(ResourceError, match=r"is full.*TMPDIR"):
        DiskDict((str(at), bytes(1000)) for at in range(100))


def test_records_that_fail_while_they_are_read_stay_among_the_finished(tmp_path):
    records = [Done(str(at), "key", {str(at): (0, "")}, 0) for at in range(250)]
    ledger = Ledger(tmp_path, "test")
    ledger.begin(Plan(total=250, needs={}), records)
    ledger.finish(0, 250)
    for done in ledger.done.values():
        if int(done.block) % 2:
            ledger.add(Failed(block=done.block, error="lost"))
    for each in (ledger, Ledger(tmp_path, "test")):
        assert list(each.finished) == records and list(each.done.values()) == records[::2]
        assert len(each.failed) == 125 and not each.whole


def test_stamps_in_any_order_spare_the_reading_and_a_change_is_still_found(tmp_path, monkeypatch):
    with Runner(InProcess()) as runner:
        first_run(project := Project(tmp_path), runner, (2, 3, 4))
        resumed_run(project, runner, (2, 3, 4))
    ledger, file = Ledger(*project.ledger), project.published / "stamps.json"
    stamps = json.loads(file.read_text())
    changed = list(stamps)[7]
    (project.root / changed).write_text("other")
    read = []
    monkeypatch.setattr(published_record, "file_digest", read.append)
    file.write_text(json.dumps(dict(reversed(stamps.items()))))
    assert list(dict(published_record.changed_shards(project, ledger))) == [changed]
    assert len(stamps) == 24 and read == [project.root / changed]
