"""Derivatives of the log density of subjects' data, given their Gaussian effects."""

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.chain import Chain, by_subject
from mixedcog.engine.data import GroupedData
from mixedcog.params.layout import Point


def node_scores(data: GroupedData, point: Point, nodes: FloatArray) -> FloatArray:
    """The scores in one component's local parameters, (P, n, K), at some values of v, (q, K, n)."""
    size, n, factor = point.layout.n_local, data.n_subjects, data.factor(point)
    total = np.zeros((size, n, nodes.shape[1]))
    for inside in (True, False):
        if not (blocks := data.blocks_at(point, factor, inside=inside)):
            continue
        first: list[FloatArray] = []
        for block in blocks:
            values = [centre[:, None] for centre in block.centres]
            for r, loading in block.loadings.items():
                values[r] = values[r] + np.einsum("ar,akr->kr", loading, block.rows.spread(nodes))
            first += block.density(values).derivatives(True).first
        operator = Chain(blocks, size, data.n_random * inside).at(blocks)
        scores = by_subject(operator, first, n)[:, :, 0]
        total += scores[:size]
        for piece in factor.pieces if inside else ():
            entries, own = piece.entries, piece.columns
            in_entries = scores[size:][own][entries.rows] * nodes[own][entries.columns].mT
            slopes = np.broadcast_to(entries.first, (*entries.first.shape[:2], n))
            total[piece.where] += np.einsum("men,enk->mnk", slopes, in_entries)
    return total
