import json
import re
import shutil

import nibabel
import nrrd
import pytest
import tifffile
import xxhash
import zarr
from support import LABELLED, QUICK
from test_released_formats import MODELS, RELEASED

import mummyseg
from mummyseg.core.provenance import Provenance
from mummyseg.project.folder import Project
from mummyseg.project.provenance import measured_provenance, model_record, result_provenance
from mummyseg.project.scan import StoredScan
from mummyseg.reporting import methods as sentences
from mummyseg.reporting.methods import methods
from mummyseg.reporting.references import REFERENCES
from mummyseg.stages.classical import Classical


def test_every_table_and_export_records_what_made_it(project, files, tmp_path):
    made = result_provenance(project)
    assert (made.command, made.version, made.scan.name) == ("segment", mummyseg.__version__, "scan")
    assert made.model.digest == xxhash.xxh3_64_hexdigest(project.model.read_bytes())
    assert made.model.settings == QUICK.model_dump(mode="json") and made.model.labels[0].slices == len(LABELLED)

    def exported(name):
        return mummyseg.export(project.root, tmp_path / name, region="2:9").output

    scores, points = mummyseg.evaluate(project.root, files.truth), mummyseg.check(project.root, points=2)
    assert scores.provenance.inputs["labels"][0].digest == xxhash.xxh3_64_hexdigest(files.truth.read_bytes())
    with tifffile.TiffFile(exported("a.tif")) as tiff:
        texts = [
            tiff.pages[0].tags["ImageHistory"].value,
            nrrd.read_header(str(exported("a.nrrd")))["mummyseg_provenance"],
        ]
    texts += [nibabel.load(exported("a.nii.gz")).header.extensions[0].content]
    texts += [(points.pictures.parent / "provenance.json").read_text(), scores.provenance.as_text()]
    holders = exported("a") / "geometry.json", mummyseg.measure(project.root).output / "measurements.json"
    records = [*map(json.loads, texts), *(json.loads(file.read_text())["provenance"] for file in holders)]
    records += [zarr.open_group(exported("a.ome.zarr"), mode="r").attrs["mummyseg"]["provenance"]]
    assert [each["command"] for each in records] == [
        *["export"] * 3,
        "check",
        "evaluate",
        "export",
        "measure",
        "export",
    ]
    assert all(Provenance.model_validate(each).result == made for each in records)
    assert records[0]["settings"]["region"] == "2:9" and str(tmp_path.parent) not in json.dumps(records)


def test_the_methods_follow_edits_and_leave_out_tables_of_an_earlier_state(project):
    def paragraph():
        made = result_provenance(project)
        return methods(made, None, measured_provenance(project, made)).paragraph

    mummyseg.measure(project.root, implant="200", bone="7", distance="0.1mm")
    scores = mummyseg.load_model(project.model).history.held_out
    for words in (
        "70 × 45 × 53 voxels (z, y, x) of 20 µm",
        "4 slices (9,540 labelled",
        f"{scores.mean_iou:.1f}%",
        "0.1mm",
    ):
        assert words in paragraph()
    assert "edited" not in paragraph() and "Potts" not in paragraph() and "(Chen and Guestrin, 2016)" in paragraph()
    zarr.open_array(project.segmentation / "0", mode="r+")[3] = 7
    assert "were edited afterwards" in paragraph() and "0.1mm" not in paragraph()


def test_a_classical_result_gives_the_thresholds_that_it_found(runner, project):
    found = Classical.of(project=project.root, method="threshold", classes=2).work(runner)
    written = methods(result_provenance(project.showing("threshold")))
    assert f"at the grey value {found.thresholds[0]:.6g}." in written.paragraph
    assert written.references == [REFERENCES["Otsu, 1979"]]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("format-1-forest", "a random forest (Breiman, 2001)"),
        ("format-1-second-pass", "In a second pass"),
        ("format-1-unet-3d", "a 3D U-Net (Çiçek et al., 2016)"),
        ("format-1-deeplab", "DeepLab V3+"),
        ("format-2-smoothed", "Potts model"),
        ("format-3-committee", "a committee of"),
        ("format-4-understudy", "distilled"),
    ],
)
def test_each_kind_of_model_is_described_and_another_scans_scores_are_not_claimed(finished, name, words):
    model = model_record(StoredScan.of(finished), mummyseg.load_model(file := MODELS / f"{name}.mummyseg"), file)
    written = methods(result_provenance(finished).model_copy(update={"model": model}))
    assert words in written.paragraph and "accuracy" not in written.paragraph
    assert len(written.references) == len(re.findall(r", \d{4}\)", written.paragraph))


def test_every_work_that_a_sentence_cites_has_its_reference_and_no_other():
    with open(sentences.__file__, encoding="utf-8") as source:  # noqa: PTH123
        assert set(re.findall(r"\(([^()\n]+, (?:19|20)\d\d)\)", source.read())) == set(REFERENCES)
    assert all(
        full.startswith(short.split()[0].strip(",")) and short[-4:] in full for short, full in REFERENCES.items()
    )


def test_results_of_earlier_releases_say_what_is_known_and_no_more(tmp_path):
    shutil.unpack_archive(RELEASED / "format-1-everything.zip", tmp_path)
    project = Project(tmp_path)
    made, named = result_provenance(project), result_provenance(project.showing("two-greys"))
    assert (
        made.version is None and made.model.settings and (named.command, named.settings["classes"]) == ("classical", 2)
    )
    assert "version not recorded" in methods(made).paragraph and "parted" not in methods(named).paragraph
    project.model.unlink()
    assert "no record remains" in methods(result_provenance(project)).paragraph
    project.segmentation.rename(project.showing("kept").segmentation)
    assert "may have been edited" in methods(result_provenance(project.showing("kept"))).paragraph
