"""The 1,000 images of `metric.py`, through an `Accumulator` or through torchmetrics."""

from metric import race
from truthset import Accumulator

race(Accumulator, lambda metric, sides, ids: metric.update(*sides, ids=ids))
