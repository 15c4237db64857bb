import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, special

from mummyseg.core.geometry import CUBIC, Box
from mummyseg.postprocessing.field import RandomField
from mummyseg.postprocessing.islands import Islands


def clean_whole(labels, islands, holes):
    cleaned = labels.copy()
    for label in np.unique(labels):
        pieces, count = ndimage.label(labels == label, np.ones((3, 3, 3)))
        for piece in (pieces == number for number in range(1, count + 1)):
            if piece.sum() >= max(islands, holes):
                continue
            around = np.pad(labels.astype(int), 1, constant_values=-1)
            faces = np.concatenate(
                [np.roll(around, step, axis)[1:-1, 1:-1, 1:-1][piece] for axis in range(3) for step in (-1, 1)]
            )
            others = faces[(faces != label) & (faces >= 0)]
            is_hole = len(set(others)) == 1 and (faces >= 0).all() and piece.sum() < holes
            if len(others) and (piece.sum() < islands or is_hole):
                cleaned[piece] = np.bincount(others).argmax()
    return cleaned


def clean_blockwise(rule, labels, block):
    cleaned = np.empty_like(labels)
    for box in Box.of(labels.shape).split(block):
        cleaned[box.slices] = rule.clean(labels, box)
    return cleaned


@given(st.integers(0, 999), st.sampled_from([0, 5, 400]), st.sampled_from([0, 30, 2000]))
def test_blockwise_cleaning_equals_scipy_on_the_whole(seed, islands, holes):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((10, 20, 70)), (1, 1, 4))
    labels = np.array([0, 7, 200], np.uint8)[np.digitize(field, np.quantile(field, [0.07, 0.93]))]
    cleaned = clean_blockwise(Islands(islands=islands, holes=holes), labels, (6, 11, 16))
    assert np.array_equal(cleaned, clean_whole(labels, islands, holes))


@pytest.mark.parametrize(("threshold", "survives"), [(150, True), (151, False)])
def test_a_thread_through_many_blocks_counts_whole(threshold, survives):
    labels = np.ones((5, 5, 170), np.uint8)
    labels[2, 2, 10:160] = 2
    cleaned = clean_blockwise(Islands(islands=threshold), labels, (8, 8, 8))
    assert (cleaned == 2).sum() == (150 if survives else 0)


def test_field_equals_plain_mean_field_steps():
    rng = np.random.default_rng(0)
    evidence, grey = rng.standard_normal((3, 11, 12, 50)), rng.standard_normal((11, 12, 50))
    beliefs, spacing = special.softmax(evidence, axis=0), (2.0, 1.0, 1.0)
    ours = RandomField(strength=0.7, contrast=2, steps=3).smooth(beliefs.astype(np.float32), grey, spacing)
    for _ in range(3):
        pull = sum(
            0.7
            / spacing[axis] ** 2
            / (1 + ((np.roll(grey, step, axis) - grey) / 2) ** 2)
            * np.roll(beliefs, step, axis + 1)
            for axis in range(3)
            for step in (-1, 1)
        )
        beliefs = special.softmax(evidence + pull, axis=0)
    np.testing.assert_allclose(ours, beliefs[:, 3:-3, 3:-3, 3:-3], atol=1e-5)


def test_a_fields_shifts_multiply_its_odds_in_any_part_alike():
    rng, shifts = np.random.default_rng(0), (0.0, 1.5, -0.5)
    beliefs = special.softmax(rng.standard_normal((3, 14, 15, 40)), axis=0).astype(np.float32)
    grey, plain = rng.standard_normal((14, 15, 40)), RandomField(strength=0.7, contrast=2, steps=3)
    shifted, part = plain.replaced(shifts=shifts), np.s_[2:, :9, 7:30]
    expected = plain.smooth(beliefs, grey, CUBIC) * np.exp(shifts)[:, None, None, None]
    found = shifted.smooth(beliefs, grey, CUBIC)
    np.testing.assert_allclose(found, expected / expected.sum(axis=0), atol=1e-5)
    assert np.array_equal(shifted.smooth(beliefs[:, *part], grey[part], CUBIC), found[:, 2:, :3, 7:24])
    assert "shifts" not in plain.model_dump(), "stored fields keep their bytes"


def test_field_removes_speckle_but_keeps_a_thin_bright_line():
    grey, second = np.zeros((15, 15, 15)), np.full((15, 15, 15), 0.1, np.float32)
    grey[7, 7], second[7, 7], second[5, 5, 7] = 100, 0.8, 0.8
    smoothed = RandomField(strength=1, contrast=5).smooth(np.array([1 - second, second]), grey, CUBIC)
    assert np.array_equal(smoothed.argmax(axis=0) == 1, grey[5:-5, 5:-5, 5:-5] > 0)
