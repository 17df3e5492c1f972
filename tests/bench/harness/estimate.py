"""Medians with confidence intervals that assume nothing about the noise's shape."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import comb, inf
from statistics import median


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float  # of the 95% interval; infinite if there were too few runs
    high: float

    @staticmethod
    def exact(value: float) -> "Estimate":
        return Estimate(value, value, value)

    @staticmethod
    def median_of(values: Iterable[float]) -> "Estimate":
        """The number of values below the true median is binomial, which picks the two ranks."""
        ranked = [-inf, *sorted(values), inf]
        count = len(ranked) - 2
        rank, tail = 0, 1
        while tail * 40 <= 2**count:
            rank += 1
            tail += comb(count, rank)
        return Estimate(median(ranked[1:-1]), ranked[rank], ranked[-1 - rank])

    def show(self, digits: int, unit: str = "") -> str:
        text = f"{self.value:.{digits}f}{unit}"
        if self.low in (-inf, self.high):
            return text
        return f"{text} ({self.low:.{digits}f} to {self.high:.{digits}f})"

    def verdict(self, limit: float) -> str:
        if self.high <= limit:
            return "yes"
        if self.low > limit:
            return "**no**"
        return "unclear, leans " + ("yes" if self.value <= limit else "no")
