"""Components with no Gaussian effects inside them, so nothing to integrate."""

from collections.abc import Iterator

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.chain import Chain
from mixedcog.engine.layout import Point
from mixedcog.engine.terms import Effects, Integrator, Terms, Tile


class Points(Integrator):
    """One node for each component."""

    def tiles(self, point: Point, finer: bool = False) -> Iterator[Tile]:
        panel = self.panel
        predictors = self.observation.predictors(point.own, panel.scores)
        density = self.observation.density(panel.level(point), predictors, panel.scores)

        def derivatives(weights: FloatArray) -> tuple[FloatArray, FloatArray]:
            first, second = density.derivatives(True)
            chain, row_weights = Chain(panel, point.layout, predictors), panel.spread(weights)
            scores = chain.by_subject([values[:, None] for values in first])
            hessian = chain.hessian(
                {pair: values * row_weights for pair, values in second.items()},
                {r: first[r] * row_weights for r, p in enumerate(chain.predictors) if p.curvature},
            )
            return scores[..., 0].transpose(2, 0, 1), hessian

        def effects() -> Effects:
            count, n = len(point.means), panel.n_subjects
            return Effects(np.ones((count, 1, n)), np.empty((count, 0, 1, n)), None)

        yield Tile(slice(None), panel, Terms(panel.total(density.log), derivatives, effects))
