"""The live prediction follows the strokes."""

import shutil

import numpy as np
import pytest
from scribble import paint
from support import ingested

import mummyseg
from mummyseg.core.geometry import Box
from mummyseg.live.feature_cache import Memory


@pytest.fixture(scope="module")
def strokes(specimen):
    return paint(specimen.sparse, np.zeros_like(specimen.truth), np.zeros_like(specimen.truth))


@pytest.fixture(scope="module")
def live(runner, files, strokes, tmp_path_factory):
    """Settled on the strokes. A test may paint more."""
    model = mummyseg.LiveModel(ingested(runner, files.scan, tmp_path_factory.mktemp("live")).root)
    with pytest.raises(mummyseg.InputError, match="Paint at least two"):
        model.segment(3)
    model.paint(..., strokes)
    return model


def test_it_is_right_along_every_axis_and_holds_the_strokes(live, specimen, strokes):
    whole = live.segment()
    assert np.mean(whole == specimen.truth) > 0.9 and np.array_equal(whole[strokes > 0], strokes[strokes > 0])
    for region in np.s_[30], np.s_[:, 7:8], np.s_[3:50, :, -4], np.s_[20:23, 5:9]:
        assert np.array_equal(live.segment(region), whole[region])
    doubt = live.uncertainty()
    assert not doubt[strokes > 0].any() and doubt[whole != specimen.truth].mean() > 3 * doubt.mean()


def test_a_new_stroke_shows_without_training_and_is_gone_once_erased(live, specimen):
    before = live.segment(32)
    y, x = np.unravel_index(np.argmax(np.cumsum((before == 2)[:-8, :-8], axis=0)), (37, 45))
    around = np.s_[max(y - 8, 0) : y + 1, x : x + 8]
    live.paint((33, *around), 200)
    assert np.sum(live.segment(32)[around] == 200) > np.sum(before[around] == 200) + 20 and not live.is_settled()
    assert np.mean(live.segment(60) == specimen.truth[60]) > 0.88
    live.paint(33, 0)
    assert np.array_equal(live.segment(32), before)


def test_a_coarse_level_shows_much_the_same(live):
    coarse = live.predict(Box((15, 0, 0), (16, 23, 27)), level=1)[0]
    assert np.mean(coarse[0] == live.segment(30)[::2, ::2]) > 0.75


def test_a_class_that_is_erased_is_forgotten(live, strokes):
    live.segment(30)
    live.paint(..., np.where(strokes == 200, 0, strokes))
    assert set(np.unique(live.segment(41))) == {2, 7}


def test_it_learns_from_the_labels_that_the_project_was_trained_on(finished, specimen, tmp_path):
    live = mummyseg.LiveModel(shutil.copytree(finished.root, tmp_path / "project"))
    assert [each.id for each in live.classes] == [2, 7, 200] and np.mean(live.segment(30) == specimen.truth[30]) > 0.93


def test_a_memory_drops_what_was_used_longest_ago():
    memory = Memory(10)
    for key in "abac":
        memory.made(key, key.upper, lambda _: 4)
    memory.put("huge", "", 11)
    assert [memory.get(key) for key in ("a", "b", "c", "huge")] == ["A", None, "C", None]
