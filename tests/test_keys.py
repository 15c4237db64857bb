"""Whether stored work still holds."""

from pathlib import Path

import pytest

from mummyseg.core.keys import UNUSED, work_key
from mummyseg.stages import segment as stage


def test_a_key_outlasts_a_rename_and_an_unused_option_but_no_other_change():
    key = work_key(1, radius=2, axes=[0, 1])
    assert key == work_key(1, reach=2, along=[0, 1], new=UNUSED)
    assert key not in (work_key(2, radius=2, axes=[0, 1]), work_key(1, radius=3, axes=[0, 1]))
    with pytest.raises(TypeError):
        work_key(1, file=Path("a"))


def test_a_new_version_of_the_algorithm_renews_every_block(runner, project, monkeypatch):
    assert not stage.segment(project, runner, stage.SegmentOptions()).computed
    monkeypatch.setattr(stage, "_VERSION", 2)
    result = stage.segment(project, runner, stage.SegmentOptions())
    assert result.computed == result.blocks
