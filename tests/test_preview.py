import numpy as np
import pytest
import tifffile
from PIL import Image
from support import result_by_arrays, stored

import mummyseg
from mummyseg import MummysegError
from mummyseg.core.geometry import Box, as_shape
from mummyseg.core.units import parse_region
from mummyseg.postprocessing.islands import Islands
from mummyseg.project.preview import preview
from mummyseg.stages.segment import SegmentOptions


def test_a_region_equals_that_part_of_the_result_and_leaves_the_rest_alone(specimen, project):
    before = {file: file.stat().st_mtime_ns for file in project.root.rglob("*")}
    with project.writing():
        folder = mummyseg.segment(project.root, region="3:40, 11:, :29", block_size="16", workers=1).output
    assert np.array_equal(tifffile.imread(folder / "labels.tif"), stored(project.segmentation)[3:40, 11:, :29])
    assert np.array_equal(tifffile.imread(folder / "scan.tif"), specimen.scan[3:40, 11:, :29])
    assert Image.open(folder / "middle.png").size == (2 * 29, 34)
    assert before == {file: file.stat().st_mtime_ns for file in before}


def test_a_region_is_cleaned_like_the_whole(runner, specimen, project, tmp_path):
    model = mummyseg.load_model(project.model).model_copy(update={"islands": Islands(islands=30)})
    model.save(tmp_path / "model")
    expected = result_by_arrays(model, specimen.scan, specimen.sparse)
    cleaned = np.argwhere(expected != stored(project.segmentation))[0]
    region = Box(as_shape(cleaned), as_shape(cleaned + 9)).clipped(expected.shape)
    folder = preview(SegmentOptions(model=tmp_path / "model").setup(project), runner, region).output
    assert np.array_equal(tifffile.imread(folder / "labels.tif"), expected[region.slices])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("5", "Cannot read"),
        ("-5:", "Cannot read"),
        (":,:,:,:", "Cannot read"),
        ("9:3", "holds none"),
        ("4000:5000", "holds none"),
        ("0:300", "smaller"),
    ],
)
def test_a_faulty_region_is_refused(text, message):
    with pytest.raises(MummysegError, match=message):
        parse_region(text, (3000, 2000, 2000), 2**30)
