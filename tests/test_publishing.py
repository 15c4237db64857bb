"""The published result through kills, edits and read-only mounts."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from processes import MUMMYSEG
from support import IDS, labels_of, project_showing, quick, stored, write_stack

import mummyseg
from mummyseg import MummysegError
from mummyseg.cluster.runner import Runner
from mummyseg.geometry import Box
from mummyseg.io.project import Project
from mummyseg.stages import published_record
from mummyseg.stages.classical import ClassicalOptions, classical
from mummyseg.stages.edits import Edits, edited_voxels
from mummyseg.stages.published_record import published_ledger
from mummyseg.stages.segment import SegmentOptions, segment
from mummyseg.stages.status import status
from mummyseg.stages.train import train
from mummyseg.stages.verify import verify
from mummyseg.volumes import halved_labels

OTHER_BLOCKS = SegmentOptions(block=(64, 64, 64))


def painted(project):
    return zarr.open_array(project.segmentation / "0", mode="r+")


def exported(project, name="out.tif", **options):
    return tifffile.imread(mummyseg.export(project.root, project.root.parent / name, **options).output)


def retrain(runner, specimen, project):
    """With other ids, so that no voxel of the next result is as in the last."""
    labels = labels_of(write_stack(project.root.parent / "halves.tif", specimen.sparse // 2), project)
    train(project, runner, labels, quick(features=[{"kind": "voxel"}], folds=0, shortcut=None))


@contextlib.contextmanager
def copies_at_each_step(project, monkeypatch):
    """Copy the project as a kill would leave it, before each rename of this process, and after it."""
    copies, real = [], os.replace

    def copy():
        copies.append(Project(project.root.with_name(f"killed-{len(copies)}"), project.result))
        shutil.copytree(project.root, copies[-1].root)

    def replace(source, target):
        is_record = Path(target).suffix == ".jsonl" or Path(target).name in ("publishing.json", "stamps.json")
        if is_record or project.renames.journal.exists():
            copy()
        real(source, target)
        if is_record and project.renames.journal.exists():
            copy()

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        yield copies


@pytest.mark.parametrize("result", ["segmentation", "threshold"])
def test_a_kill_at_any_step_leaves_the_old_result_or_the_new(runner, specimen, project, monkeypatch, result):
    def renew(project, threshold=12_000):
        if project.is_named:
            return classical(project, runner, ClassicalOptions(result, thresholds=(threshold,), thresholding="hard"))
        return segment(project, runner, OTHER_BLOCKS)

    def images(project):
        other = project.thresholded if project.is_named else project.uncertainty
        return stored(project.segmentation).tobytes(), stored(other).tobytes()

    project = project.showing(result)
    renew(project, 27_000)
    if not project.is_named:
        retrain(runner, specimen, project)
    old = images(project)
    with copies_at_each_step(project, monkeypatch) as copies:
        renew(project)
    new, seen = images(project), []
    for copy in copies:
        assert status(copy).stages[copy.ledger[1]].published
        seen.append([old, new].index(images(copy)))
        assert all(done.is_intact(copy.root) for done in published_ledger(copy).finished)
        assert published_ledger(copy).finished and not verify(copy, runner).damaged
        if seen[-1]:
            assert status(copy).complete
        if len(seen) > 3:
            assert not renew(copy).computed and images(copy) == new and status(copy).complete
    assert seen == sorted(seen) and seen.count(0) >= 3 and seen.count(1) >= 6


def test_an_interrupted_segment_keeps_the_records_of_the_published_result(runner, specimen, project, monkeypatch):
    earlier, model = stored(project.segmentation), shutil.copy(project.model, project.root.parent)
    options = SegmentOptions(Path(model), block=(16, 32, 32))
    segment(project, runner, options)
    retrain(runner, specimen, project)

    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Runner, "stream", killed)
        segment(project, runner, OTHER_BLOCKS)
    stage = status(project).stages["segment"]
    assert stage.published and not stage.complete and np.array_equal(exported(project), earlier)
    back = Project(shutil.copytree(project.root, project.root.with_name("back")))
    assert not segment(back, runner, options).computed and status(back).complete
    (project.uncertainty / "0/c/0/0/0").unlink()
    with pytest.raises(MummysegError, match="missing or cut short"):
        exported(project)
    assert [each.block for each in verify(project, runner).damaged] == ["0:16,0:32,0:32"]


@pytest.mark.parametrize("has_originals", [True, False])
def test_edits_are_no_damage_show_in_exports_and_are_never_replaced(runner, project, has_originals):
    if not has_originals:  # As 0.3.0 left a project.
        shutil.rmtree(project.published)
    before = stored(project.segmentation)
    painted(project)[10:20, 4:40, 30:35] = IDS[2]
    painted(project)[64:, 32:, 32:] = 0
    assert not (project.segmentation / "0/c/4/1/1").exists()
    expected = painted(project)[:]

    def check_readers(**options):
        assert np.array_equal(exported(project, **options), expected)
        half = halved_labels(expected, Box.of(expected.shape).coarser(1))
        assert np.array_equal(exported(project, level=2, **options), halved_labels(half, Box.of(half.shape).coarser(1)))
        counts = {each.id: each.voxels for each in mummyseg.measure(project.root, **options).classes}
        assert counts == {label: np.sum(expected == label) for label in (0, *IDS)}
        assert mummyseg.report(project.root, **options).output.exists()

    found = verify(project, runner)
    assert not found.damaged and found.complete and found.edited["segmentation"] >= 5
    check_readers()
    assert not segment(project, runner, SegmentOptions()).computed
    if has_originals:
        changes = np.full(before.shape, -1)
        for box, ids in edited_voxels(project):
            changes[box.slices] = ids
        assert np.array_equal(changes, np.where(expected != before, expected.astype(int), -1))
    else:
        with pytest.raises(MummysegError, match="was edited"):
            next(edited_voxels(project))
    with pytest.raises(MummysegError, match="was edited") as refusal:
        segment(project, runner, OTHER_BLOCKS)
    assert status(project).complete and np.array_equal(stored(project.segmentation), expected)
    subprocess.run(shlex.split(re.search("`(mv .*?)`", str(refusal.value))[1]), check=True)
    segment(project, runner, SegmentOptions())
    assert np.array_equal(stored(project.segmentation), before) and not Edits.of(project).edited
    check_readers(result="segmentation-edited-1")


def test_run_and_named_results_stop_before_work_on_edits(runner, files, specimen, project, monkeypatch):
    monkeypatch.setattr("mummyseg.flows.execution.reachable_server", lambda: None)
    painted(project)[0, :9] = IDS[2]
    painted(project)[1, :9] = IDS[0]
    model = project.model.read_bytes()
    with pytest.raises(MummysegError, match="was edited"):
        mummyseg.run(files.scan, project.root, files.train, preset="fast", workers=1)
    assert project.model.read_bytes() == model
    named = project.showing("threshold")
    classical(named, runner, ClassicalOptions("threshold", thresholds=(12_000,)))
    painted(named)[3] = 2
    with pytest.raises(MummysegError, match="threshold was edited"):
        classical(named, runner, ClassicalOptions("threshold", thresholds=(27_000,)))
    assert (stored(named.segmentation)[3] == 2).all()


def test_edits_made_while_segment_runs_are_kept_and_so_is_its_work(runner, project, monkeypatch):
    real = Runner.write_blocks

    def meanwhile(*arguments):
        painted(project)[3] = IDS[2]
        return real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(MummysegError, match="was edited"):
        patch.setattr(Runner, "write_blocks", meanwhile)
        segment(project, runner, OTHER_BLOCKS)
    assert (stored(project.segmentation)[3] == IDS[2]).all() and list(edited_voxels(project))
    shutil.rmtree(project.segmentation)
    assert not segment(project, runner, OTHER_BLOCKS).computed and status(project).complete


def test_an_undone_edit_is_none_and_a_rerun_reads_no_shard(runner, project, monkeypatch):
    before = stored(project.segmentation)
    segment(project, runner, SegmentOptions())
    with monkeypatch.context() as patch:
        patch.setattr(published_record, "file_digest", None)
        assert not segment(project, runner, SegmentOptions()).computed
    painted(project)[:] = 0 * before + IDS[0]
    painted(project)[:] = before
    assert not list(edited_voxels(project)) and not verify(project, runner).damaged
    assert segment(project, runner, OTHER_BLOCKS).computed


@pytest.mark.parametrize("spoil", [lambda _: b"", lambda data: bytes(len(data)), lambda data: data[:20] + data[21:]])
def test_a_spoilt_shard_is_no_edit(runner, project, spoil):
    before, shard = stored(project.segmentation), project.segmentation / "0/c/1/0/0"
    segment(project, runner, SegmentOptions())
    shard.write_bytes(spoil(shard.read_bytes()))
    assert not Edits.of(project).edited
    assert segment(project, runner, SegmentOptions()).computed == 1
    assert np.array_equal(stored(project.segmentation), before)


def test_erasing_the_only_object_of_a_shard_is_an_edit(runner, tmp_path):
    labels = np.zeros((16, 16, 32), np.uint8)
    labels[:, :, :16], labels[2:5, 2:5, 20:23] = 1, 1
    project = project_showing(runner, tmp_path, labels, block=(16, 16, 16))
    painted(project)[:, :, 18:] = 0
    ((box, ids),) = edited_voxels(project)
    assert box.start == (0, 0, 16) and np.sum(ids == 0) == 27 and np.sum(ids == -1) == ids.size - 27


def test_labels_without_records_are_kept_when_they_are_replaced(runner, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("released") / "unfinished/format-1-segmenting.zip", tmp_path / "p")
    painted(project := Project(tmp_path / "p"))[0] = 3
    expected = stored(project.segmentation)
    segment(project, runner, SegmentOptions())
    assert np.array_equal(exported(project, result="segmentation-earlier-1"), expected)


def read_only(project, *arguments):
    """Run a command in a mount namespace of its own, since root may write to any file."""
    script = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    if subprocess.run(["unshare", "-rm", "sh", "-c", script, project.root, "true"], capture_output=True).returncode:
        pytest.skip("needs mount namespaces")
    words = [*MUMMYSEG, arguments[0], project.root, *arguments[1:]]
    return subprocess.run(["unshare", "-rm", "sh", "-c", script, project.root, *words], capture_output=True, text=True)


def test_commands_that_only_read_work_on_a_read_only_project(project, files, tmp_path):
    for arguments in (
        ["verify"],
        ["status"],
        ["suggest"],
        ["plan"],
        ["evaluate", "--labels", files.truth],
        ["export", tmp_path / "labels.tif"],
        ["measure", "--out", tmp_path / "volumes"],
    ):
        process = read_only(project, *arguments)
        assert not process.returncode, process.stderr
    assert "read-only" in read_only(project, "segment").stderr
    (project.volume / "0/c/0/0/0").write_bytes(b"torn")
    process = read_only(project, "verify", "--json")
    found = json.loads(process.stdout)
    assert process.returncode == 1 and len(found["damaged"]) == 1 and not found["queued"] and not found["complete"]


def test_a_read_only_opener_never_sees_half_a_publication(runner, project, monkeypatch, tmp_path):
    with copies_at_each_step(project, monkeypatch) as copies:
        segment(project, runner, OTHER_BLOCKS)
    process = read_only(copies[-4], "export", tmp_path / "labels.tif")
    assert process.returncode == 1 and "half published" in process.stderr
