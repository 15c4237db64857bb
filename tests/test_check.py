"""`check`: fair points, estimates that hold the truth, and answers as people really save them."""

import csv
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import zarr
from PIL import Image
from scipy import ndimage, stats
from support import labels_of, project_showing, quick, stored
from test_report import NAME, Page
from typer.testing import CliRunner

import mummyseg
from mummyseg.cli.main import app
from mummyseg.core.geometry import Box
from mummyseg.measurement.estimates import estimates
from mummyseg.measurement.strata import GRADES, HALO, Draw, allocation, strata_of
from mummyseg.reporting.point_pictures import point_picture
from mummyseg.stages.segment import SegmentOptions, segment
from mummyseg.stages.train import train

NAMES = {2: "air", 7: "soft tissue", 200: "bone"}


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def answered(table, truth, count=None):
    """The table's rows, of which the first `count` have the true id."""
    titles, *rows = rows_of(table)
    for row in rows[:count]:
        row[3] = str(truth[tuple(map(int, row[:3]))])
    return [titles, *rows]


def saved(path, rows, separator=",", **options):
    path.write_text("".join(separator.join(row) + "\r\n" for row in rows), newline="", **options)
    return path


@pytest.fixture
def drawn(project, tmp_path):
    return mummyseg.check(project.root, points=120, out=tmp_path / "points.csv")


@pytest.fixture(scope="module")
def with_points(finished, tmp_path_factory):
    """A project with its table of points, to be copied."""
    root = shutil.copytree(finished.root, tmp_path_factory.mktemp("points") / "project")
    return root, mummyseg.check(root, points=120, out=root.with_name("points.csv")).output


def test_the_estimates_are_those_of_olofsson_et_al():
    """The example of their tables 8 and 9: deforestation, forest gain, stable forest and stable non-forest."""
    counts = [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]
    sizes, answers = np.zeros(4 * GRADES, int), np.zeros((4 * GRADES, 4), int)
    sizes[::GRADES], answers[::GRADES] = [200_000, 150_000, 3_200_000, 6_450_000], counts
    found = estimates(sizes, np.full(len(sizes), 0.3), answers)
    assert [round(0.09 * each.value) for each in found.voxels] == [21_158, 11_686, 285_770, 581_386]
    assert [round(each.value) for each in found.precisions] == [88, 73, 93, 96]
    assert [round(each.value) for each in found.recalls] == [75, 85, 93, 96]
    assert found.accuracy.value == pytest.approx(94.7, abs=0.1)
    assert np.ptp(found.accuracy.interval) / 2 == pytest.approx(1.85, rel=0.15)


@pytest.mark.parametrize("knows_its_doubts", [True, False])
def test_intervals_hold_the_truth_nineteen_times_in_twenty_and_are_of_use(knows_its_doubts):
    rng = np.random.default_rng(0)
    field, noise = (ndimage.gaussian_filter(rng.standard_normal((40, 60, 60)), 3) for _ in range(2))
    edges, seen = np.quantile(field, [0.8, 0.95]), field + 0.25 * noise + 0.1 * field.std()
    truth, labels = (np.digitize(each, edges).astype(np.uint8) for each in (field, seen))
    nearest = np.abs(seen[..., None] - edges).min(axis=-1) / field.std()
    doubt = (255 * np.exp(-8 * nearest)).astype(np.uint8) if knows_its_doubts else None
    strata, volumes = strata_of(np.pad(labels, HALO, "symmetric"), doubt), np.bincount(truth.ravel())
    assert np.sum(labels == 2) > 1.2 * volumes[2]
    held, widths = [], []
    for seed in range(60):
        draw = Draw.of(strata, doubt, Box.of(truth.shape), truth.shape, 3 * GRADES, 300, seed)
        errors, answers = draw.expected_errors(), np.zeros((3 * GRADES, 3), int)
        draw = draw.first(allocation(draw.sizes, errors, 300))
        np.add.at(answers, (draw.strata, truth.ravel()[draw.voxels]), 1)
        found = estimates(draw.sizes, errors, answers)
        low, high = np.array([each.interval for each in (*found.voxels, found.accuracy)]).T
        true = np.array([*volumes, 100 * np.mean(truth == labels)])
        held.append((low <= true) & (true <= high))
        widths.append((high - low) / 2 / true)
    share = volumes[2] / truth.size
    unstratified = 1.96 * np.sqrt((1 - share) / share / 300)  # The rarest class's, from points drawn anywhere.
    assert 0.9 <= np.mean(held) <= 0.99 and np.median(widths, axis=0).max() < unstratified / 2


def test_a_class_that_the_result_lacks_may_still_be_there():
    sizes, answers = np.zeros(2 * GRADES, int), np.zeros((2 * GRADES, 2), int)
    sizes[0], answers[0, 0] = 10**6, 300
    found = estimates(sizes, np.full(len(sizes), 1e-7), answers)
    assert found.precisions[1] is None and 4000 < found.voxels[1].interval[1] < 10**6 * stats.beta(1, 300).ppf(0.975)


def test_every_voxel_of_a_stratum_has_the_same_chance_whatever_its_block():
    strata, counts = (np.arange(2 * 6 * 10).reshape(2, 6, 10) % 7 == 0).astype(np.uint16), np.zeros(120)
    for seed in range(400):
        small, large = (
            Draw.of(strata[box.slices], None, box, strata.shape, 2, 5, seed)
            for box in (Box((0, 0, 0), (2, 6, 2)), Box((0, 0, 2), (2, 6, 10)))
        )
        draw = small.joined(large, 5)
        assert np.array_equal(strata.ravel()[draw.voxels], draw.strata) and len(set(draw.voxels)) == 10
        counts[draw.voxels] += 1
    assert min(stats.chisquare(counts[strata.ravel() == each]).pvalue for each in (0, 1)) > 0.01


def test_a_picture_is_centred_on_its_point_also_in_a_corner():
    scan = np.zeros((9, 40, 50), "f4")
    scan[0, 39, 3] = 1
    picture = np.asarray(point_picture(scan, (0, 39, 3), (2, 1, 1), (0, 1)).convert("RGB"))
    assert (picture[122, 122::249] == 255).all() and not picture[110, 135::249][:4, 0].any()


def test_answers_correct_the_volumes_in_check_measure_and_the_report(project, drawn, specimen, tmp_path):
    before = mummyseg.measure(project.root)
    assert "check" in before.why_no_interval and "check" in str(before) and before.classes[0].volume_interval is None
    assert "mummyseg check" in dict(zip(*rows_of(before.output / "classes.csv")[:2], strict=True))["note"]
    titles, *rows = rows_of(drawn.output)
    assert titles == ["z", "y", "x", "class"] and len({tuple(row) for row in rows}) == 120
    assert len(list(drawn.pictures.parent.glob("*.png"))) == 120
    table = saved(tmp_path / "answers.csv", answered(drawn.output, specimen.truth))
    found = json.loads(CliRunner().invoke(app, ["check", str(project.root), "--answers", str(table), "--json"]).stdout)
    low, high = found["accuracy_interval"]
    assert low < 100 * np.mean(stored(project.segmentation) == specimen.truth) < high
    measured, page = mummyseg.measure(project.root), Page(mummyseg.report(project.root).output.read_text())
    assert "From your answers at 120 random points" in page.text and not measured.why_no_interval
    titles, *rows = rows_of(before.output / "classes.csv")
    lowest = titles.index("lowest_volume_mm3")
    for each, own, row in zip(found["classes"], measured.classes, rows, strict=True):
        low, high = each["volume_interval"]
        assert low < np.sum(specimen.truth == each["id"]) * 0.02**3 < high < 1.5 * low
        assert (own.volume, own.corrected_volume) == pytest.approx((each["labelled_volume"], each["volume"]))
        assert own.volume_interval == (low, high) == pytest.approx(list(map(float, row[lowest : lowest + 2])))
    assert mummyseg.measure(project.root, region="0:9").classes[0].volume_interval is None


def test_labels_that_are_far_off_are_named(with_points, specimen, tmp_path):
    root = shutil.copytree(with_points[0], tmp_path / "project")

    def checked(truth):
        return mummyseg.check(root, answers=saved(tmp_path / "a.csv", answered(with_points[1], truth)))

    assert "too large" not in str(checked(specimen.truth))
    found = checked(np.where(specimen.truth == 200, 7, specimen.truth))
    assert found.classes[-1].is_far_off and not found.classes[0].is_far_off and "too large" in str(found)


@pytest.mark.usefixtures("shared_workers")
def test_pictures_do_not_depend_on_the_result(runner, tmp_path):
    labels = np.random.default_rng(0).integers(1, 3, (3, 4, 4)).astype(np.uint8)
    project = project_showing(runner, tmp_path, labels)
    mummyseg.classical(project.root, "kmeans", classes=3, result="greys", workers=1)
    pictures = []
    for result in ("segmentation", "greys"):
        drawn = mummyseg.check(project.root, points=500, result=result)
        assert ("--result greys" in drawn.pictures.read_text()) == ("'greys'" in str(drawn)) == (result == "greys")
        folder = drawn.pictures.parent
        pictures.append({file.name.partition("_")[2]: Image.open(file).tobytes() for file in folder.glob("*.png")})
    assert len(pictures[0]) == labels.size and pictures[0] == pictures[1]


def test_answers_count_however_a_spreadsheet_saves_them(runner, files, project, specimen, tmp_path):
    train(project, runner, labels_of(files.train, project), quick(classes=NAMES))
    segment(project, runner, SegmentOptions(block_size=(16, 32, 32)))
    titles, *rows = answered(mummyseg.check(project.root, points=80).output, specimen.truth, 60)
    blank = shutil.copytree(project.checks, tmp_path / "blank")
    expected = mummyseg.check(project.root, answers=saved(tmp_path / "plain.csv", [titles, *rows]))
    assert (expected.answered, expected.points) == (60, 80)
    named = [[*row[:3], f" {NAMES[int(row[3])].upper()} " if row[3] else "?"] for row in rows]
    for table, options in [
        ([["My points"], [], ["Z", "Y", "X", "Class"], *named, ["", "", "", ""]], {"encoding": "utf-8-sig"}),
        ([titles, *([cell and f"{cell},00" for cell in row] for row in rows)], {"separator": ";"}),
        (
            [["note", *titles[::-1]], *(["", *row[::-1]] for row in sorted(rows))],
            {"separator": "\t", "encoding": "utf-16"},
        ),
        ([titles, *rows[:60], rows[0]], {}),
    ]:
        shutil.copytree(blank, project.checks, dirs_exist_ok=True)
        assert mummyseg.check(project.root, answers=saved(tmp_path / "other.csv", table, **options)) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [*rows, ["0", "0", "999", "2"]], "Line 122 of .* is no point that `check` drew"),
        (lambda rows: [*rows[:5], [*rows[5][:3], "bnoe"]], "Line 6 of .* says 'bnoe', which is no class"),
        (lambda rows: [*rows, [*rows[1][:3], "7" if rows[1][3] == "2" else "2"]], "another class than an earlier"),
        (lambda rows: [rows[0], *([*row[:3], "", row[3]] for row in rows[1:])], "beyond the last column"),
        (lambda rows: [rows[0], *(row[:3] for row in rows[1:])], "has no answer"),
        (lambda rows: rows[1:], "needs one column each"),
        (lambda rows: rows[:11], "10 points have an answer, and are kept"),
    ],
)
def test_a_faulty_table_is_named_with_its_cause(with_points, specimen, tmp_path, change, message):
    root, rows = shutil.copytree(with_points[0], tmp_path / "project"), answered(with_points[1], specimen.truth)
    with pytest.raises(mummyseg.InputError, match=message):
        mummyseg.check(root, answers=saved(tmp_path / "a.csv", change(rows)))
    assert mummyseg.measure(root).why_no_interval


def test_answers_add_up_are_never_overwritten_and_are_not_learnt(runner, files, project, drawn, specimen, tmp_path):
    rows = answered(drawn.output, specimen.truth)
    few = mummyseg.check(project.root, answers=saved(drawn.output, answered(drawn.output, specimen.truth, 40)))
    with pytest.raises(mummyseg.OverwriteError, match=r"points\.csv has changed"):
        mummyseg.check(project.root, points=200, out=drawn.output)
    every = mummyseg.check(project.root, answers=saved(tmp_path / "rest.csv", [rows[0], *rows[41:]]))
    assert every.answered == 120 and np.ptp(every.accuracy_interval) < np.ptp(few.accuracy_interval)
    more = mummyseg.check(project.root, points=200, out=tmp_path / "more.csv")
    assert more.answered == 120 and {tuple(row) for row in rows} < set(map(tuple, rows_of(more.output)))
    assert mummyseg.check(project.root, points=200, seed=1, out=tmp_path / "other.csv").answered < 20
    assert not train(project, runner, labels_of(files.train, project), quick()).computed


def test_answers_hold_for_as_long_as_the_result_does(runner, files, project, drawn, specimen, tmp_path):
    table = saved(tmp_path / "answers.csv", answered(drawn.output, specimen.truth))
    train(project, runner, labels_of(files.train, project), quick(features=[{"kind": "voxel"}], shortcut=None))
    segment(project, runner, SegmentOptions())
    with pytest.raises(mummyseg.MismatchError, match=r"has changed since.*are kept"):
        mummyseg.check(project.root, answers=table)
    assert "has changed" in mummyseg.measure(project.root).why_no_interval
    (earlier,) = project.models.glob("*.mummyseg")
    segment(project, runner, SegmentOptions(model=earlier))
    assert mummyseg.check(project.root).answered == 120 and mummyseg.measure(project.root).classes[0].volume_interval
    zarr.open_array(project.segmentation / "0", mode="r+")[30, :9, :9] = 200
    assert "has changed" in mummyseg.measure(project.root).why_no_interval


def test_keys_answer_the_page_in_chromium_and_names_stay_text(runner, files, project, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    train(project, runner, labels_of(files.train, project), quick(classes={200: NAME}))
    segment(project, runner, SegmentOptions(block_size=(16, 32, 32)))
    drawn = mummyseg.check(project.root, points=4)
    # The page may run no script but its own, so a frame around it plays the user.
    (user := drawn.pictures.with_name("user.html")).write_text("""<iframe src="index.html"></iframe><script>
      onload = () => {
        const page = frames[0];
        page.URL.createObjectURL = (blob) => {
          blob.text().then((text) => document.title = text.replaceAll("\\n", " "));
          return "javascript:";
        };
        for (const key of ["3", "ArrowDown", "1"]) page.document.dispatchEvent(new KeyboardEvent("keydown", {key}));
        page.document.getElementById("save").click();
        document.body.append(page.document.querySelector(".legend").textContent, page.document.images[0].naturalWidth);
      }</script>""")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--allow-file-access-from-files", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    command = [chromium, *flags, "--virtual-time-budget=5000", "--dump-dom", user.as_uri()]
    page = Page(subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout)
    expected = [
        ",".join([*row[:3], word])
        for row, word in zip(rows_of(drawn.output), ["class", "200", "", "2", ""], strict=True)
    ]
    assert " ".join(expected) in page.text and NAME in page.text and "1241" in page.text
