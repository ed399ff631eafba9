"""The parameters that users see: their names, and the maps to and from the working ones."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.layout import Point
from mixedcog.models.structure import Structure
from mixedcog.numerics.jet import Jet


class Parameter(NamedTuple):
    """A free parameter.

    Attributes
    ----------
    name : str
    section : str
        ``"fixed"``, ``"component"``, ``"covariance"``, a scale parameter's name,
        ``"link"`` or ``"membership"``.
    kind : str
        ``"coefficient"``, the one kind for which 0 is worth testing; or
        ``"location"``, ``"positive"`` or ``"share"``, which say what range it has.
    column : str
        The design column that it multiplies, if any.
    component : int or None
        The component that it belongs to, if any.
    """

    name: str
    section: str
    kind: str
    column: str = ""
    component: int | None = None


class Parameters:
    """The reported parameters of a structure, in order.

    Under a link, the reported latent level is ``(working level + shift) / scale``.
    """

    def __init__(self, structure: Structure) -> None:
        self._structure, self._layout = structure, structure.layout
        self._by_intercept = structure.latent_scale == "intercept"
        self._has_shares = structure.membership_names == ["Intercept"]
        self.items = self._list()
        self.names = [item.name for item in self.items]
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise ValueError(f"Two parameters would be named {repeated[0]!r}. Rename that column.")
        self._build_maps()

    def __len__(self) -> int:
        return len(self.items)

    def where(self, section: str) -> IntArray:
        """The positions of a section's parameters."""
        return np.flatnonzero([item.section == section for item in self.items])

    def _list(self) -> list[Parameter]:
        structure, layout = self._structure, self._layout
        labels, random = structure.mixing.component_names, structure.random_names
        items = [Parameter(name, "fixed", "coefficient", name) for name in structure.common_names]
        items += [
            Parameter(f"{label}:{name}", "component", "coefficient", name, k)
            for k, label in enumerate(labels)
            for name in structure.varying_names
        ][layout.floating :]
        items += [
            Parameter(f"var({random[a]})", "covariance", "positive", random[a])
            if a == b
            else Parameter(f"cov({random[b]}, {random[a]})", "covariance", "location")
            for a, b in zip(*layout.factor_entries, strict=True)
        ][self._by_intercept :]
        if self._by_intercept:
            items.append(Parameter("sd(error)", "covariance", "positive"))
        for scale in structure.observation.scale_names:
            names = structure.design.parts[scale].names
            linked = structure.observation.linked(scale)
            items += [Parameter(f"{linked}:{n}", scale, "coefficient", n) for n in names]
        if structure.link:
            items += [Parameter(n, "link", kind) for n, kind in structure.link.parameters.items()]
        for k, label in list(enumerate(labels))[1:]:
            items += [
                Parameter(f"mass({label})", "membership", "share", component=k)
                if self._has_shares
                else Parameter(f"logit({label}):{name}", "membership", "coefficient", name, k)
                for name in structure.membership_names
            ]
        return items

    def _build_maps(self) -> None:
        """The linear maps from the working vector."""
        structure, layout = self._structure, self._layout
        whitener, parts = structure.coordinates.location, structure.coordinates.parts
        count, width = layout.n_components, layout.n_varying
        full = np.zeros((count, len(whitener), layout.size))
        for component, positions in enumerate(layout.placement[:, layout.local[0]]):
            full[component][:, positions] = whitener
        self._shift = np.zeros((1, layout.size))
        if structure.link:
            self._shift[0] = -full[0, 0 if layout.floating else width]
        if layout.floating:
            full[:, 0] += self._shift
        self._common = full[0, len(whitener) - layout.n_common :]
        self._means = full[:, :width].reshape(-1, layout.size)

        q, (rows, columns) = layout.n_random, layout.factor_entries
        self._factor = np.zeros((q, q, layout.size))
        self._factor[:, columns, np.arange(layout.size)[layout.slices[3]]] = parts["random"][
            :, rows
        ]
        scales = [parts[name] for name in structure.observation.scale_names]
        self._scales = block_diag(*scales) if scales else np.empty((0, 0))
        self._membership = parts.get("membership", np.ones((1, 1)))

    def _covariance(self, theta: Jet) -> Jet:
        """The free entries of the random effects' covariance, in working latent units."""
        rows, columns = self._layout.factor_entries
        size, q = self._layout.size, self._layout.n_random
        left, right = (self._factor[index].reshape(-1, size) @ theta for index in (rows, columns))
        return np.repeat(np.eye(len(rows)), q, axis=1) @ (left * right)

    def _scale(self, theta: Jet) -> Jet:
        return self._covariance(theta)[0] ** 0.5 if self._by_intercept else theta.constant(1.0)

    def latent_map(self, theta: Jet) -> tuple[Jet, Jet]:
        """The shift and the scale of the reported latent level."""
        return self._shift @ theta, self._scale(theta)

    def component_means(self, theta: Jet) -> Jet:
        """Every component's coefficients, one component after another."""
        return (self._means @ theta) / self._scale(theta)

    def covariance(self, theta: Jet) -> Jet:
        """The covariance of the Gaussian effects, at the layout's ``factor_entries``."""
        return self._covariance(theta) * self._scale(theta) ** -2.0

    def shares(self, theta: Jet, membership: FloatArray) -> Jet:
        """The components' probabilities for a subject with this working membership design."""
        count = self._layout.n_components
        if count == 1:
            return theta.constant(1.0)
        odds: Jet = np.kron(np.eye(count), membership).astype(float) @ theta[self._layout.slices[4]]
        return (odds - odds.logsumexp()).exp()

    def reported(self, theta: Jet) -> Jet:
        """The reported parameters, from the working vector."""
        layout, link = self._layout, self._structure.link
        own = theta[layout.slices[2]]
        pieces = [
            np.r_[self._common, self._means[layout.floating :]] @ theta,
            self._covariance(theta),
        ]
        shift, scale = self.latent_map(theta)
        if self._by_intercept:
            pieces = [pieces[0] / scale, pieces[1][1:] * scale**-2.0, scale**-1.0]
        pieces.append(link.reported(own, shift, scale) if link else self._scales @ own)
        if (count := layout.n_components) > 1:
            contrasts = np.c_[-np.ones(count - 1), np.eye(count - 1)]
            pieces.append(
                self.shares(theta, np.ones(1))[1:]
                if self._has_shares
                else np.kron(contrasts, self._membership).astype(float) @ theta[layout.slices[4]]
            )
        return Jet.concatenate(pieces)

    def working(self, values: FloatArray) -> Point | None:
        """The inverse of ``reported``; None if the values are impossible."""
        layout, link = self._layout, self._structure.link
        entries, scale = values[self.where("covariance")], 1.0
        if self._by_intercept:
            entries, scale = np.r_[1.0, entries[:-1]], 1 / entries[-1]
        theta = np.zeros(layout.size)
        located = layout.free & (np.arange(layout.size) < layout.slices[1].stop)
        location = np.r_[self._common, self._means[layout.floating :]]
        theta[located] = np.linalg.solve(location[:, located], scale * values[: len(location)])
        theta[layout.slices[3]] = self._factor_entries(entries * scale**2)

        others = values[self.where("membership")]
        own = values[len(values) - len(others) - layout.n_own : len(values) - len(others)]
        theta[layout.slices[2]] = (
            link.working(own, float(self._shift[0] @ theta), scale)
            if link
            else np.linalg.solve(self._scales, own)
        )
        if self._has_shares:
            others = np.log(np.where(others < 0, np.nan, others + 1e-300)) - np.log(
                1 - others.sum()
            )
        logits = np.linalg.solve(self._membership, others.reshape(-1, layout.n_membership).T)
        theta[layout.size - others.size :] = logits.T.ravel()
        return layout.point(theta) if scale > 0 and np.isfinite(theta).all() else None

    def _factor_entries(self, entries: FloatArray) -> FloatArray:
        """The working L of a covariance; NaN unless it is positive semi-definite."""
        layout, whitener = self._layout, self._structure.coordinates.parts["random"]
        if not entries.size or not np.isfinite(entries).all():
            return entries * np.nan
        covariance = np.zeros_like(whitener)
        covariance[layout.factor_entries] = covariance[layout.factor_entries[::-1]] = entries
        sizes, axes = np.linalg.eigh(
            np.linalg.solve(whitener, np.linalg.solve(whitener, covariance).T)
        )
        if sizes[0] < -1e-8 * (1 + sizes[-1]):
            return entries * np.nan
        # Just inside the boundary, the map to the reported parameters can be inverted.
        inside = (axes * np.maximum(sizes, 1e-11 * (1 + sizes[-1]))) @ axes.T
        return np.asarray(np.linalg.cholesky(inside)[layout.factor_entries])
