"""Files of the kinds that users bring, each with the result that it must give."""

import json

import numpy as np
import pytest
from support import stored
from test_labels import as_volume

from mummyseg import MummysegError
from mummyseg.io.labels.reading import LabelFiles
from mummyseg.io.opening import open_stack
from mummyseg.project.folder import Project
from mummyseg.stages.ingest import ingest


def check(runner, folder, expected, project):
    ingest(project, runner, open_stack(folder / expected["scan"]))
    size = project.info().voxel_size_um
    if "expected_volume" in expected:
        assert np.array_equal(stored(project.volume), np.load(folder / expected["expected_volume"]))
    assert size == pytest.approx(expected.get("voxel_size_um", size))
    if "voxel_volume_mm3" in expected:
        assert np.prod(size) / 1e9 == pytest.approx(expected["voxel_volume_mm3"], rel=1e-4)
    if "labels" in expected:
        labels = LabelFiles.open(folder / expected["labels"], project.info()).read("unlabelled")
        assert np.array_equal(as_volume(labels), np.load(folder / expected["expected_labels"]))
        assert {str(each.id): each.name for each in labels.classes} == expected.get("class_names", {})


def test_each_case_is_read_right_or_refused_for_its_cause(runner, shared, tmp_path):
    files, faults = sorted(shared.glob("cases/*/expected.json")), {}
    assert files
    for file in files:
        expected = json.loads(file.read_text())
        try:
            check(runner, file.parent, expected, Project(tmp_path / file.parent.name))
        except (MummysegError, AssertionError, KeyError) as error:
            words = expected.get("or_refuse_naming") if isinstance(error, MummysegError) else None
            if not words or not all(word in str(error).replace(str(file.parent), "") for word in words):
                faults[file.parent.name] = str(error)[:200]
    assert not faults, json.dumps(faults, indent=1)
