"""Steps in a noisy sequence, found by Fearnhead and Rigaill's method (2019) for data with outliers.

Levels are fitted so as to minimise each value's squared distance from its level, which is capped, plus a
penalty for each step. The values are logarithms, so distances are ratios.
"""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from perfkit.analysis.intervals import critical_t

LEAST_VALUES = 5  # fewer say too little of their noise
# Distances are in standard deviations of the noise.
_CAP = math.sqrt(11)
_PENALTY = 13.0  # over one capped value, so a step takes two values to show, and two steps take three
_LEAST_STEP = 1.5  # a machine's slow drift gives smaller ones
_ODD = 3.5
_GRID = 0.25  # between the levels that are tried
_LEAST_NOISE = 0.001  # values that happen to agree exactly do not make a figure exact
_MOST_FREEDOM = 100
_MEDIAN_GAP = 0.954  # between two draws of a normal distribution


@dataclass(frozen=True)
class Noise:
    deviation: float
    freedom: int  # how many values it rests on

    @property
    def cautious(self) -> float:
        """Widened as Student's t widens three deviations, because few values may understate it."""
        return max(self.deviation, _LEAST_NOISE) * critical_t(min(self.freedom, _MOST_FREEDOM), 0.9973) / 3

    def is_odd(self, distance: float, level_size: int) -> bool:
        """Of one value, from the median of `level_size` others."""
        return abs(distance) > _ODD * self.cautious * math.sqrt(1 + 1 / level_size)


def noise_of(sequences: Sequence[Sequence[float]]) -> Noise | None:
    """The noise that they share. The gaps between neighbours give a first guess, which steps do not spoil."""
    gaps = [abs(b - a) for values in sequences for a, b in itertools.pairwise(values)]
    if len(gaps) < LEAST_VALUES - 1:
        return None
    # It is taken at its word: a step that the first fit missed would pass for noise from then on.
    noise = Noise(statistics.median(gaps) / _MEDIAN_GAP, _MOST_FREEDOM)
    rests_on = len(gaps) - 1
    for _ in range(2):
        reach = _ODD * noise.cautious
        levels = [values[a:b] for values in sequences for a, b in stretches(values, noise, 0)]
        distances = [
            value - centre for level in levels for centre in [statistics.median(level)] for value in level
        ]
        usual = [distance for distance in distances if abs(distance) <= reach]
        if (freedom := len(usual) - len(levels)) >= 2:
            noise = Noise(math.sqrt(sum(distance**2 for distance in usual) / freedom), freedom)
        else:
            noise = Noise(noise.deviation, rests_on)
    return noise


def stretches(values: Sequence[float], noise: Noise, least_step: float) -> list[tuple[int, int]]:
    """The start and the end of each stretch that has one level."""
    scale = noise.cautious
    bounds = [0, *_best_steps([value / scale for value in values]), len(values)]
    while len(bounds) > 2:
        levels = [statistics.median(values[a:b]) for a, b in itertools.pairwise(bounds)]
        size, place = min((abs(b - a), n) for n, (a, b) in enumerate(itertools.pairwise(levels), 1))
        if size >= max(least_step, _LEAST_STEP * scale):
            break
        del bounds[place]
    for n in range(1, len(bounds) - 1):
        bounds[n] = _past_outliers(values, bounds[n - 1], bounds[n], bounds[n + 1], _CAP * scale)
    return list(itertools.pairwise(bounds))


def _best_steps(values: Sequence[float]) -> list[int]:
    """Dynamic programming over a grid of levels, which takes time in proportion to the values."""
    levels = sorted({round(value / _GRID) * _GRID for value in values})
    costs, starts = [0.0] * len(levels), [0] * len(levels)
    best, last_start = 0.0, []  # of the best fit that ends at each value
    for place, value in enumerate(values):
        for n, level in enumerate(levels):
            if costs[n] > best + _PENALTY:
                costs[n], starts[n] = best + _PENALTY, place
            costs[n] += min((value - level) ** 2, _CAP**2)
        best = min(costs)
        last_start.append(starts[costs.index(best)])
    steps, end = [], len(values)
    while end := last_start[end - 1]:
        steps.append(end)
    return steps[::-1]


def _past_outliers(values: Sequence[float], start: int, step: int, end: int, reach: float) -> int:
    """An outlier beside a step fits both levels equally ill. It goes to the nearer one."""
    before, after = statistics.median(values[start:step]), statistics.median(values[step:end])

    def is_outlier(place: int) -> bool:
        return min(abs(values[place] - before), abs(values[place] - after)) > reach

    def is_nearer_after(place: int) -> bool:
        return abs(values[place] - after) < abs(values[place] - before)

    while step - 1 > start and is_outlier(step - 1) and is_nearer_after(step - 1):
        step -= 1
    while step + 1 < end and is_outlier(step) and not is_nearer_after(step):
        step += 1
    return step
