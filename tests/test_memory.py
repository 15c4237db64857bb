"""What a project remembers of its options, and keeps of its models."""

import contextlib
import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from examples import shrink_presets
from support import IDS, LABELLED, stored, write_stack
from typer.testing import CliRunner

import mummyseg
from mummyseg import MummysegError
from mummyseg.cli.main import app
from mummyseg.datasets.wrappings import generate_wrapped_human
from mummyseg.imaging.no_data import fill_scan
from mummyseg.model.grey import GreyScale, ScanGreys
from mummyseg.project.folder import Project
from mummyseg.project.publishing import Publisher
from mummyseg.stages import train as train_stage

TREE = {"features": [{"kind": "voxel"}], "classifier": {"kind": "tree"}, "shortcut": None, "folds": 0}


@pytest.fixture
def home(runner, specimen, files, tmp_path, monkeypatch, caplog):
    """A folder with labels, settings and the ingested project `p`. Commands share the tests' workers."""
    monkeypatch.setattr("mummyseg.flows.server.reachable_server", lambda: None)
    monkeypatch.setattr("mummyseg.driver.staged.Runner", lambda _: contextlib.nullcontext(runner))
    shrink_presets(monkeypatch)
    (folder := tmp_path / "home").mkdir()
    monkeypatch.chdir(folder)
    write_stack("scan.tif", specimen.scan)
    write_stack("labels.tif", specimen.sparse)
    for name, depth in (("tree", 6), ("stump", 1)):
        Path(f"{name}.yaml").write_text(yaml.safe_dump(TREE | {"classifier": {"kind": "tree", "depth": depth}}))
    for z in (10, 30):
        write_stack(f"fix{z}.tif", specimen.truth * (np.arange(70) == z)[:, None, None])
    mummyseg.ingest("scan.tif", "p")
    caplog.set_level(logging.INFO, "mummyseg")  # Only now, since Dask silences the handlers as it starts.
    return Project(folder / "p")


def killed(*_, **__):
    raise KeyboardInterrupt


def history(project):
    return mummyseg.load_model(project.model).history


def slices(project):
    return sorted(history(project).specimens[-1].slices)


def test_a_plain_run_repeats_every_option_and_says_so(home, specimen, caplog):
    write_stack("zeros.tif", specimen.sparse * (specimen.sparse != IDS[0]))
    Path("classes.csv").write_text("id,name\n0,air\n7,linen\n200,bone\n")
    options = {"config": "tree.yaml", "zero": "background", "classes": "classes.csv", "corrections": "fix10.tif"}
    write_stack("fix10.tif", specimen.truth * (np.arange(70) == 10)[:, None, None] * (specimen.truth != IDS[0]))
    mummyseg.run("scan.tif", "p", "zeros.tif", **options)
    caplog.clear()
    again = mummyseg.run("scan.tif", "p")
    assert not again.train.computed and not again.segment.computed
    (line,) = (each for each in caplog.messages if each.startswith("As before"))
    assert all(f"--{name} " in line and value in line for name, value in options.items())
    assert not CliRunner().invoke(app, ["train", "p"], catch_exceptions=False).exit_code
    assert not home.models.exists()
    write_stack("test.tif", specimen.truth * (np.arange(70) == 30)[:, None, None] * (specimen.truth != IDS[0]))
    assert [each.name for each in mummyseg.evaluate("p", "test.tif").classes] == ["air", "linen", "bone"]
    assert mummyseg.submit("scan.tif", "p", dry_run=True).driver_script


def test_the_scans_choices_are_remembered(home, specimen):
    write_stack("nan.tif", scan := np.where(specimen.scan > 40_000, np.nan, specimen.scan).astype("f4"))
    mummyseg.ingest("nan.tif", "q", nan=5)
    assert not mummyseg.ingest("nan.tif", "q").ingest.computed
    assert np.array_equal(stored(Project.at("q").volume), np.nan_to_num(scan, nan=5))
    mummyseg.ingest("nan.tif", "q", forget="nan")
    assert np.array_equal(stored(Project.at("q").volume), fill_scan(scan))


def test_corrections_add_up_and_can_be_dropped(home, specimen):
    mummyseg.train("p", "labels.tif", config="tree.yaml", corrections="fix10.tif")
    mummyseg.train("p", corrections="fix30.tif")
    assert slices(home) == sorted([*LABELLED, 10, 30]) and not mummyseg.train("p", corrections="fix10.tif").computed
    write_stack("late.tif", np.full_like(specimen.truth, IDS[1]) * (np.arange(70) == 10)[:, None, None])
    mummyseg.train("p", shutil.copy("labels.tif", "other.tif"), corrections=["late.tif"])
    assert list(history(home).specimens[-1].slices[10]) == [IDS[1]]
    for _ in range(2):
        mummyseg.train("p", forget="fix30.tif")
    assert slices(home) == sorted([*LABELLED, 10])
    CliRunner().invoke(app, ["train", "p", "--forget", "corrections"], catch_exceptions=False)
    assert slices(home) == LABELLED and not mummyseg.train("p").computed
    with pytest.raises(MummysegError, match=r"`forget` is corections.*corrections"):
        mummyseg.train("p", forget="corections")


def test_the_later_of_tuning_and_given_settings_wins(home, caplog):
    mummyseg.train("p", "labels.tif", config="stump.yaml")
    stump = history(home).settings
    mummyseg.tune("p", preset="default", trials=1, samples=300)
    assert mummyseg.train("p").computed and (tuned := history(home).settings) != stump
    assert not mummyseg.tune("p", trials=1, samples=300).computed
    home.tuned_settings.rename("aside.yaml")
    mummyseg.train("p")
    assert history(home).settings == stump and "tuned.yaml has gone" in caplog.text
    Path("aside.yaml").rename(home.tuned_settings)
    mummyseg.train("p", config="tree.yaml")
    assert not mummyseg.train("p").computed and history(home).settings.classifier.depth == 6
    mummyseg.train("p", forget="config")
    assert history(home).settings == tuned


def test_a_project_may_move_but_a_file_that_has_gone_is_named(home, tmp_path, monkeypatch):
    inside = shutil.copy("fix10.tif", home.root)
    mummyseg.train("p", "labels.tif", config="tree.yaml", corrections=inside)
    copy = shutil.copytree(home.root, tmp_path / "elsewhere/copy")
    Path(inside).unlink()
    assert not mummyseg.train(copy).computed
    with pytest.raises(MummysegError, match=r"fix10\.tif has gone.*`corrections`.*forget="):
        mummyseg.train("p")
    mummyseg.train("p", forget=home.root / "fix10.tif")
    monkeypatch.chdir(home.root.parent.rename(tmp_path / "moved"))
    assert not mummyseg.train("p").computed
    Path("tree.yaml").unlink()
    with pytest.raises(MummysegError, match=r"tree\.yaml has gone.*forget='config'"):
        mummyseg.train("p")
    Path("p/.mummyseg-request.json").write_text("{")
    with pytest.raises(MummysegError, match=r"request\.json is damaged"):
        mummyseg.train("p", "labels.tif")


def test_a_project_of_0_3_0_remembers_its_last_request(home, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("released") / "unfinished/format-1-segmenting.zip", tmp_path / "old")
    old = Project(tmp_path / "old")
    before = history(old)
    assert mummyseg.retry(old.root).complete
    mummyseg.train(old.root)
    assert slices(old) == sorted(before.specimens[-1].slices) and history(old).settings == before.settings


def test_a_refused_command_changes_nothing_that_is_remembered(home, specimen, monkeypatch):
    mummyseg.run("scan.tif", "p", "labels.tif", config="tree.yaml")
    before, model = home.last_request.read_bytes(), mummyseg.load_model(home.model)
    foreign = model.model_copy(update={"grey": GreyScale.of(ScanGreys.of(specimen.scan // 256), None)})
    train_stage.replace_model(other := Project(home.root.parent), foreign)
    with pytest.raises(MummysegError, match="grey values"):
        mummyseg.segment("p", model=other.model)

    def refusing(*_):
        raise MummysegError("These settings do not suit the scan.")

    monkeypatch.setattr(train_stage, "fit_model", refusing)
    with pytest.raises(MummysegError, match="do not suit"):
        mummyseg.run("scan.tif", "p", config="stump.yaml")
    assert home.last_request.read_bytes() == before and mummyseg.status("p").complete


def test_retry_finishes_a_run_that_was_killed_before_its_new_options_showed(home, monkeypatch):
    mummyseg.run("scan.tif", "p", "labels.tif", config="tree.yaml")

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mummyseg.stages.ingest.ingest", killed)
        mummyseg.run("scan.tif", "p", config="stump.yaml")
    assert not mummyseg.status("p").complete
    assert mummyseg.retry("p").complete and len(np.unique(np.delete(stored(home.segmentation), LABELLED, 0))) == 2


def test_a_replaced_model_is_kept_and_stays_once_it_is_brought_back(home):
    mummyseg.run("scan.tif", "p", "labels.tif", config="tree.yaml")
    first, labels = home.model.read_bytes(), stored(home.segmentation)
    output = CliRunner().invoke(app, ["run", "scan.tif", "p", "--config", "stump.yaml"], catch_exceptions=False).stdout
    (kept,) = home.models.iterdir()
    assert kept.read_bytes() == first and f"--model {kept}" in output
    assert mummyseg.segment("p", model=kept).computed and np.array_equal(stored(home.segmentation), labels)
    assert not mummyseg.segment("p").computed and not mummyseg.run("scan.tif", "p").segment.computed
    (home.segmentation / "0/c/0/0/0").write_bytes(b"torn")
    assert mummyseg.retry("p").complete and np.array_equal(stored(home.segmentation), labels)
    assert mummyseg.segment("p", forget="model").computed and not mummyseg.segment("p").computed
    mummyseg.segment("p", model=kept)
    mummyseg.train("p")
    assert mummyseg.segment("p").computed


def test_another_trainings_checkpoint_outlives_a_finished_one(home):
    (checkpoint := home.training / "0123456789abcdef/checkpoint.npz").parent.mkdir(parents=True)
    checkpoint.write_bytes(b"weights")
    mummyseg.train("p", "labels.tif", config="tree.yaml")
    assert list(home.training.glob("*/*")) == [checkpoint]


def test_a_named_result_made_with_other_options_stays(home):
    made = mummyseg.classical("p", "kmeans", classes=3)
    with pytest.raises(MummysegError, match=r"other options.*`result`"):
        mummyseg.classical("p", "kmeans", classes=2)
    assert stored(made.output).max() == 3 and not mummyseg.classical("p", "kmeans", classes=3).computed
    assert mummyseg.status("p").complete and mummyseg.classical("p", "kmeans", classes=2, result="two").classes == 2
    shutil.rmtree(made.output)
    assert mummyseg.classical("p", "kmeans", classes=2).classes == 2


def test_marks_are_remembered_and_the_result_without_them_is_kept(home, monkeypatch):
    mummyseg.ingest(write_stack("ct.tif", generate_wrapped_human((40, 128))[0]), "m", voxel_size="2.9,1,1mm")
    plain = stored(mummyseg.unwrap("m").output)
    Path("pad.csv").write_text("z,y,x\n{},{},{}\n".format(*np.argwhere(plain == 6)[999]))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Publisher, "publish", killed)
        mummyseg.unwrap("m", veto="pad.csv")
    marked = mummyseg.unwrap("m").output
    assert not np.array_equal(stored(marked), plain) and not mummyseg.unwrap("m").computed
    assert np.array_equal(stored(marked.with_name("unwrap-earlier-1")), plain)
