"""From scores to probabilities, and from probabilities to decisions."""

import math

import cupy
import numpy as np
from numba import cuda

from ...core.arrays import Array, Bytes, Floats, packed
from ..decisions import LOWEST_SCORE
from .launch import gpu_kernel, launch


def softmax(scores: Floats) -> Floats:
    launch(_softmax, (scores[0].size,), scores.reshape(len(scores), -1))
    return scores


def decide(probabilities: Floats) -> tuple[Bytes, Floats]:
    shape = probabilities.shape[1:]
    winners, leads = cupy.empty(shape, np.uint8), cupy.empty(shape, np.float32)
    flat = packed(probabilities).reshape(len(probabilities), -1)
    launch(_decide, (leads.size,), flat, winners.ravel(), leads.ravel())
    return winners, leads


def by_class(winners: Bytes, table: Array) -> Array:
    return table.take(winners)


@gpu_kernel
def _softmax(scores: Floats) -> None:
    i = cuda.grid(1)
    if i < scores.shape[1]:
        highest, total = scores[0, i], np.float32(0)
        for index in range(1, len(scores)):
            highest = max(highest, scores[index, i])
        for index in range(len(scores)):
            scores[index, i] = math.exp(max(scores[index, i] - highest, LOWEST_SCORE))
            total += scores[index, i]
        for index in range(len(scores)):
            scores[index, i] /= total


@gpu_kernel
def _decide(probabilities: Floats, winners: Bytes, leads: Floats) -> None:
    i = cuda.grid(1)
    if i < len(leads):
        winner, best, second = 0, probabilities[0, i], np.float32(0)
        for index in range(1, len(probabilities)):
            value = probabilities[index, i]
            winner = index if value > best else winner
            best, second = max(best, value), max(second, min(best, value))
        winners[i], leads[i] = winner, best - second
