"""Whether groups of scores differ, by the tests of Manzatto et al. (2022), all from SciPy."""

import itertools
import math
import warnings
from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from ..core.arrays import Array

_RESAMPLES = 1000
_FEWEST = 3


class Outcome(BaseModel):
    """None where the test is undefined, as for scores that are all equal."""

    statistic: float | None
    p: float | None

    @classmethod
    def of(cls, statistic: float = math.nan, p: float = math.nan) -> "Outcome":
        return cls(statistic=_finite(statistic), p=_finite(p))


class Summary(BaseModel):
    samples: int
    mean: float
    deviation: float
    interval: tuple[float, float]
    """95%, of the mean, by the bootstrap."""
    box: list[float]
    """The lowest, the quartiles and the highest."""
    shapiro_wilk: Outcome
    kolmogorov_smirnov: Outcome
    """With Lilliefors' correction."""


class Pair(BaseModel):
    first: str
    second: str
    difference: float
    p: float | None


class Significance(BaseModel):
    groups: dict[str, Summary]
    levene: Outcome
    welch: Outcome
    games_howell: list[Pair]


def significance(scores: Mapping[str, Array]) -> Significance:
    from scipy import stats

    names, samples = list(scores), list(scores.values())
    can_test = len(samples) > 1 and all(len(each) >= _FEWEST for each in samples)
    with warnings.catch_warnings(action="ignore"):
        chances = stats.tukey_hsd(*samples, equal_var=False).pvalue if can_test else np.full((len(names),) * 2, np.nan)
        return Significance(
            groups={name: _summary(each) for name, each in scores.items()},
            levene=Outcome.of(*stats.levene(*samples, center="mean") if can_test else ()),
            welch=Outcome.of(*stats.f_oneway(*samples, equal_var=False) if can_test else ()),
            games_howell=[
                Pair(
                    first=names[a],
                    second=names[b],
                    difference=samples[a].mean() - samples[b].mean(),
                    p=_finite(chances[a, b]),
                )
                for a, b in itertools.combinations(range(len(names)), 2)
            ],
        )


def _summary(scores: Array) -> Summary:
    from scipy import stats

    interval, shapiro, lilliefors = (scores.min(), scores.max()), Outcome.of(), Outcome.of()
    if len(scores) >= _FEWEST and np.ptp(scores):
        interval = stats.bootstrap(
            (scores,), np.mean, n_resamples=_RESAMPLES, method="percentile", rng=0
        ).confidence_interval
        fit = stats.goodness_of_fit(stats.norm, scores, statistic="ks", n_mc_samples=_RESAMPLES - 1, rng=0)
        shapiro, lilliefors = Outcome.of(*stats.shapiro(scores)), Outcome.of(fit.statistic, fit.pvalue)
    return Summary(
        samples=len(scores),
        mean=scores.mean(),
        deviation=scores.std(ddof=len(scores) > 1),
        interval=interval,
        box=np.quantile(scores, [0, 0.25, 0.5, 0.75, 1]).tolist(),
        shapiro_wilk=shapiro,
        kolmogorov_smirnov=lilliefors,
    )


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
