"""Failures, boundaries and odd components of a fit, in words."""

from typing import NamedTuple

import numpy as np

from mixedcog._typing import BoolArray, FloatArray, IntArray
from mixedcog.engine.objective import error_is_negligible
from mixedcog.formula.errors import count
from mixedcog.numerics.jet import Jet
from mixedcog.optimise.maximise import Maximum
from mixedcog.optimise.trust_region import trust_step
from mixedcog.params.covariance import Covariance
from mixedcog.params.group import COMPONENT, FIXED, MEMBERSHIP, VARIANCES
from mixedcog.params.link import LinkParameters
from mixedcog.spec.battery import BatteryStructure
from mixedcog.spec.groups import ERROR
from mixedcog.spec.model import Model

# An SD under this share of the error's is 0.
_NO_SPREAD = 2e-3
# Expected numbers of subjects in a component.
_EMPTY, _SINGLE, _TINY = 0.05, 1.5, 2.5
_COINCIDE = 0.02


class Finding(NamedTuple):
    """Something that the summary says. Unless its kind is ``"note"``, ``fit`` warns of it too.

    Attributes
    ----------
    kind : {"convergence", "boundary", "separation", "components", "note"}
    message : str
    """

    kind: str
    message: str


def _listed(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


class _Examination:
    def __init__(self, model: Model, maximum: Maximum, unbounded: BoolArray) -> None:
        self.model, self.structure, self.parameters = model, model.structure, model.parameters
        self.maximum, self.point = maximum, maximum.point
        self.masked = unbounded.copy()
        #: Unbounded parameters that no finding has accounted for yet.
        self.open = unbounded.copy()
        self.findings: list[Finding] = []
        self.variances = np.zeros_like(unbounded)
        self.variances[self.parameters.titled(VARIANCES)] = True
        self.links = [x for x in self.point.layout.groups if isinstance(x, LinkParameters)]
        self.of_links = self.section(*(group.name for group in self.links))

    def names(self, which: BoolArray) -> str:
        return _listed([name for name, x in zip(self.parameters.names, which, strict=True) if x])

    def section(self, *groups: str) -> BoolArray:
        return self.parameters.within(*groups)

    def report(self, kind: str, message: str, which: BoolArray | None = None) -> None:
        self.findings.append(Finding(kind, message))
        if which is not None:
            self.masked |= which
            self.open &= ~which

    def convergence(self, jet: Jet) -> None:
        maximum = self.maximum
        if any(block.collapses(self.point) for block in maximum.objective.data.blocks):
            self.report(
                "convergence",
                "The fit did not converge: the hazard of a class collapses on to one event time, "
                "so the likelihood has no maximum. Use fewer classes, or fewer knots in the event.",
                np.ones_like(self.masked),
            )
        elif maximum.status == "degenerate":
            scales = self.section(*self.structure.family_groups)
            self.report(
                "convergence",
                f"The fit did not converge: the density collapses on to tied scores "
                f"({self.names(scales)}), so the likelihood has no maximum. Use a discrete model "
                "(thresholds, binomial or beta-binomial), or fewer random effects.",
                np.ones_like(self.masked),
            )
        elif maximum.status == "inaccurate":
            self.report(
                "convergence",
                "The fit did not converge: the integrals over the random effects "
                f"({self.names(self.variances)}) could not be made accurate enough. "
                "That happens when they are many, or explain the scores with almost no error. "
                "Use fewer random effects, or MassPoints.",
            )
        elif maximum.status != "converged":
            # The parameter at fault is the one that the next step would move furthest.
            jacobian = jet.jacobian[:, self.point.layout.free]
            step = trust_step(maximum.gradient, maximum.hessian, 1.0)[0]
            moves = np.abs(jacobian @ step) / (np.linalg.norm(jacobian, axis=1) + 1e-300)
            remedy = "Raise maxiter, or simplify" if maximum.status == "iterations" else "Simplify"
            self.report(
                "convergence",
                f"The fit did not converge in {count(len(maximum.trace), 'iteration')}: "
                f"{self.parameters.names[int(np.argmax(moves))]} was still moving. {remedy} the "
                "model; do not report these estimates.",
            )

    def _error_sd(self) -> float:
        return self.model.grouped.error_scale(self.point)

    def covariances(self) -> None:
        for group in self.point.layout.groups:
            if isinstance(group, Covariance) and group.size:
                # A variance that the choice of latent unit fixes has no position.
                where = np.r_[[-1] * group.sets_scale, self.parameters.where(group.name)]
                factors = group.matrix(self.point[group.name].reshape(-1, group.size))
                for factor, own in zip(factors, where.reshape(-1, group.size), strict=True):
                    self._covariance(group, factor / self._error_sd(), own.astype(np.intp))

    def _covariance(self, group: Covariance, factor: FloatArray, where: IntArray) -> None:
        names, whitener, (rows, columns) = group.effects, group.whitener, group.entries
        if np.linalg.svd(factor, compute_uv=False)[-1] > _NO_SPREAD:
            return
        lengths = np.linalg.norm([whitener @ factor, whitener], axis=2)
        zero = lengths[0] < _NO_SPREAD * lengths[1]
        if group.sets_scale and zero[0]:
            raise ValueError(
                'The variance of the random intercept is 0, so latent_scale="intercept" is '
                'undefined. Use latent_scale="residual".'
            )
        at_zero = np.zeros_like(self.masked)
        at_zero[where[zero[rows] | zero[columns]]] = True
        if zero.any():
            variances = _listed([self.parameters.names[k] for k in where[rows == columns][zero]])
            self.report(
                "boundary",
                f"At the boundary, with a variance of 0: {variances}. The other estimates and "
                "standard errors are valid; consider removing that random effect.",
                at_zero,
            )
        if (np.linalg.svd(factor, compute_uv=False) <= _NO_SPREAD).sum() > zero.sum():
            others = [name for name, x in zip(names, zero, strict=True) if not x]
            self.report(
                "boundary",
                f"The covariance of the random effects ({_listed(others)}) is at the boundary: "
                "they are perfectly correlated, and a combination of them has a variance of 0. "
                "The fixed effects and their standard errors are valid; consider fewer random "
                "effects.",
            )

    def observation(self) -> None:
        observation = self.structure.observation
        for name in observation.scale_names:
            own = self.section(name, *[ERROR] * (name == "sigma"))
            if (which := self.open & own).any():
                meaning = observation.limits.get(name, f"{name} is 0 or infinite")
                where = "" if which.sum() == own.sum() == 1 else "in some or all rows, "
                self.report(
                    "boundary",
                    f"{name} is at the boundary ({self.names(which)} is unbounded): {where}"
                    f"{meaning}. The other estimates and standard errors are valid.",
                    which,
                )
        for group in self.links:
            which = self.section(group.name)
            which[which] = group.link.at_boundary(self.point[group.name])
            if which.any():
                self.report(
                    "note",
                    f"The link is at the boundary of its family, so {self.names(which)} have no "
                    "standard error. The fit and the other standard errors are valid.",
                    which,
                )

    def tests(self) -> None:
        if not isinstance(structure := self.structure, BatteryStructure):
            return
        for test in structure.unrelated(self.point):
            name, own = structure.design.tests[test], structure.groups_of([test])[-2:]
            unit = " Its error is the latent unit, so put another test first." * (test == 0)
            self.report(
                "boundary",
                f"The test {name!r} does not rise with the level that the others share, so it is "
                "scored in reverse, or measures something else. Reverse it, as with I(-x) on the "
                f"left, or take it out of the formula.{unit}",
                self.section(*own),
            )

    def components(self, sizes: FloatArray) -> list[str]:
        mixing, means = self.structure.mixing, self.point[COMPONENT]
        labels, marks = mixing.component_names, [""] * len(sizes)
        if len(sizes) == 1:
            return marks
        owner = np.array(
            [-1 if x.component is None else x.component for x in self.parameters.items]
        )
        is_mean = self.section(COMPONENT)
        distance = np.linalg.norm(means[:, None] - means, axis=2) / self._error_sd()
        for group in self.point.layout.groups:
            if group.by_class and group.name not in (COMPONENT, MEMBERSHIP):
                own = self.point[group.name]
                distance += np.linalg.norm(own[:, None] - own, axis=2)
        distance[:, sizes < _EMPTY] = np.inf
        redundant, lost = [], np.zeros_like(self.masked)
        for k, size in enumerate(sizes):
            twins = np.flatnonzero(distance[k, :k] < _COINCIDE)
            if size < _EMPTY or twins.size:
                marks[k] = "empty" if size < _EMPTY else f"coincides with {labels[twins[0]]}"
                redundant.append(f"{labels[k]} {'is ' if size < _EMPTY else ''}{marks[k]}")
                lost |= (owner == k) | (np.isin(owner, twins) & self.open)
            else:
                odd = {
                    "one subject": size < _SINGLE,
                    "unbounded": (self.open & is_mean)[owner == k].any(),
                }
                marks[k] = ", ".join(mark for mark, holds in odd.items() if holds)
        tiny = [label for label, size in zip(labels, sizes, strict=True) if _EMPTY <= size < _TINY]
        if len(tiny) > max(len(sizes) / 3, 1):
            redundant.append(f"{_listed(tiny)} are all but empty, with one or two subjects each")
        if redundant:
            self.report(
                "components",
                f"The data do not support {mixing.label}: {'; '.join(redundant)}. Use fewer.",
                lost,
            )
        elif tiny and mixing.has_gaussian_effects:
            self.report(
                "components",
                f"A class of one or two subjects ({_listed(tiny)}) describes outliers, not a "
                "group. Look at those subjects' scores, and use fewer classes.",
            )
        if (which := self.open & is_mean).any():
            self.report(
                "note",
                f"Unbounded, so with no standard error: {self.names(which)}. The likelihood is "
                "at its supremum, and the other standard errors are valid.",
                which,
            )
        return marks

    def vanishing_error(self) -> None:
        runs_away = (self.open & self.variances).any()
        if self.links and runs_away and error_is_negligible(self.model.grouped, self.point):
            self.report(
                "boundary",
                "At the boundary: the random effects explain the scores with no error, so these "
                f"run to infinity together and have no standard error: {self.names(self.open)}. "
                "Predictions are valid. Use fewer random effects, or check that the score "
                "changes between visits.",
                self.open.copy(),
            )

    def remainder(self) -> None:
        separated = self.open & (self.section(FIXED, MEMBERSHIP))
        if separated.any() and not (self.open & self.variances).any():
            self.report(
                "separation",
                f"Separation: no finite estimate for {self.names(separated)}, as when all of a "
                "group has the highest or the lowest score, or is in one class. The value shown is "
                "arbitrary and has no standard error. Remove the term or merge its levels.",
                self.open & (separated | self.of_links),
            )
        if self.open.any():
            is_harmless = not (self.open & ~self.of_links).any()
            self.report(
                "note" if is_harmless else "boundary",
                f"The data do not determine {self.names(self.open)}: the likelihood is flat "
                "there, or rises towards a boundary. Those values are arbitrary and have no "
                "standard error." + ("" if is_harmless else " Simplify the model."),
            )


def examine(
    model: Model, maximum: Maximum, jet: Jet, unbounded: BoolArray, sizes: FloatArray
) -> tuple[BoolArray, list[str], list[Finding]]:
    """The parameters that get no standard error, each component's mark, and the findings."""
    examination = _Examination(model, maximum, unbounded)
    examination.convergence(jet)
    examination.tests()
    if maximum.status != "converged":
        return examination.masked, [""] * len(sizes), examination.findings
    examination.covariances()
    examination.observation()
    marks = examination.components(sizes)
    examination.vanishing_error()
    examination.remainder()
    return examination.masked, marks, examination.findings
