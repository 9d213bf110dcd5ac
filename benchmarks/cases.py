"""The shapes that are benchmarked, and the speed that each should reach."""

import math
import random
from dataclasses import dataclass

ELEMENTS = 1 << 27


@dataclass(frozen=True)
class Case:
    shape: tuple[int, ...]
    axis: int = 1
    # The least share of a copy's speed, and the least speedup over the best peer.
    of_copy: float = 0
    over_peers: float = 1 / 1.03

    @property
    def name(self) -> str:
        last = self.axis == len(self.shape) - 1
        return "x".join(map(str, self.shape)) + ("" if last else f", axis {self.axis}")


def get_grid() -> list[Case]:
    widths = [8, 16, 64, 128, 197, 512, 1024, 1500, 4096, 16384, 32768, 50257, 65536, 128256]
    strict = {128, 1024, 1500, 4096, 16384}
    few = [(1, 128256), (8, 151936), (64, 128256), (4, 1048589)]
    return [
        *(
            Case((ELEMENTS // w, w), of_copy=0.95 if w in strict else 0.9)
            for w in [*widths, 262144]
        ),
        Case((128, 1048576), of_copy=0.78),
        *(Case(shape, over_peers=1.8) for shape in few),
        Case((1, 67108864), of_copy=0.6),
        Case((16, 21, 262144), of_copy=0.85),
        Case((32, 150, 16384), of_copy=0.85),
        Case((8192, 16384), axis=0, of_copy=0.7),
    ]


def get_random_widths(seed: int, count: int = 20) -> list[Case]:
    """Widths from 2 to 262144, uniform in their logarithm."""
    rng = random.Random(seed)
    widths = sorted(round(math.pow(2, rng.uniform(1, 18))) for _ in range(count))
    return [Case((ELEMENTS // w, w), of_copy=0.9) for w in widths]
