"""What a formula learnt from the fitted data, and its use on new data."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.formula.columns import Column, read_labels, read_numbers
from mixedcog.formula.encoding import Encoding, Value, compute
from mixedcog.formula.errors import FormulaError
from mixedcog.formula.expression import Expression
from mixedcog.formula.groupings import Grouping, by_family
from mixedcog.formula.labels import Labels, Level, fold
from mixedcog.formula.layout import Layout
from mixedcog.formula.parser import parse, terms_by_part
from mixedcog.formula.probes import Probe
from mixedcog.formula.response import as_vector, code_response, code_tests
from mixedcog.formula.rows import Rows
from mixedcog.formula.sample import Sample, complete_rows
from mixedcog.formula.scope import Scope
from mixedcog.formula.state import from_plain, to_plain
from mixedcog.formula.table import Table
from mixedcog.formula.terms import term_label
from mixedcog.formula.trust import check_harmless
from mixedcog.formula.variables import Variable

_STATE_VERSION = 1


@dataclass(eq=False, repr=False)
class Design:
    """The coding of a model's formulas.

    Made by `build`. Before it is shared, ``anonymous_design`` rounds what it took from the data.

    Attributes
    ----------
    formula : str
    extra : dict of str to str
        The one-sided formula of each further part.
    response_name : str
        The left-hand side as typed.
    response_columns : tuple of str
        The data columns that it uses.
    response_levels : tuple or None
        The labels that the scores 0, 1, ... stand for, if the response is not numeric.
    test_levels : dict of str to tuple or None
        The same for each of several tests, by name; empty if there is one score.
    focus : str or None
        The one of several tests that the response's name and levels describe.
    group, weights, freq_weights : str or None
        Column names.
    parts : dict of str to Part
        ``"fixed"``, ``"random"`` and each key of ``extra``.
    random_blocks : list of list of int
        The sets of random columns that are correlated with each other.
    variables : dict of str to Variable
        Each data column used by a part or an offset.
    dropped_scores : dict of str to tuple
        For each column whose missing values took away unusual scores: how many, their mean,
        and the mean of the scores used.
    groupings : tuple of Grouping
        The random intercepts other than the subject's.
    """

    formula: str
    extra: dict[str, str]
    force_intercept: bool
    group: str | None
    weights: str | None
    freq_weights: str | None
    response_levels: tuple[Any, ...] | None
    variables: dict[str, Variable]
    _scope: Scope
    _encodings: dict[str, Encoding]
    # The levels of each column that was read as a factor, and whether they are ordered.
    _factors: dict[str, tuple[tuple[Level, ...], bool]]
    # By label, for each expression that calls a function of the user's.
    _probes: dict[str, Probe] = field(default_factory=dict)
    dropped_scores: dict[str, tuple[int, float, float]] = field(default_factory=dict)
    groupings: tuple[Grouping, ...] = ()
    test_levels: dict[str, tuple[Any, ...] | None] = field(default_factory=dict)
    focus: str | None = None

    def __post_init__(self) -> None:
        self.groupings = tuple(Grouping(*grouping) for grouping in self.groupings)
        self._parsed = parse(self.formula).without([x.name for x in self.groupings])
        terms = terms_by_part(self._parsed, self.extra, self.force_intercept)
        self._layouts = {name: Layout(terms[name], self._encodings, self._scope) for name in terms}
        self.parts = {name: layout.part for name, layout in self._layouts.items()}
        self.response_name = self.focus or self._parsed.response_name
        self.tests = tuple(test.label for test in self._parsed.tests)
        self.response_columns = self._scope.columns(*self._parsed.outcomes)
        self.random_blocks = self._random_blocks()

    def __repr__(self) -> str:
        return f"Design({self.formula!r}, extra={self.extra!r})"

    def focused(self, test: str) -> Design:
        """The design with one of several tests as its response. It still reads them all."""
        return replace(self, focus=test, response_levels=self.test_levels[test])

    def _random_blocks(self) -> list[list[int]]:
        random = self.parts["random"]
        positions = range(len(random.names))
        blocks: list[list[int]] = []
        for bar in self._parsed.bars:
            columns = [i for term in bar.terms for i in positions[random.terms[term_label(term)]]]
            blocks += [sorted(columns)] if bar.correlated else [[i] for i in columns]
        return sorted(filter(None, blocks))

    def _expressions(self, parts: Iterable[str]) -> list[Expression]:
        found: list[Expression] = []
        for part in parts:
            found += self._layouts[part].expressions
            found += self._parsed.offsets if part == "fixed" else ()
        return list(dict.fromkeys(found))

    @property
    def expressions(self) -> list[Expression]:
        """Every expression that the design may evaluate."""
        total = filter(None, [self._parsed.total])
        return list(dict.fromkeys([*self._expressions(self.parts), *self._parsed.outcomes, *total]))

    def contrasted_factors(self) -> dict[str, tuple[str | None, Encoding]]:
        """By label, the factors coded by contrasts: the column that each is, if any, and how."""
        products = [product for layout in self._layouts.values() for product in layout.products]
        reduced = {label for product in products for label, full in product.items() if not full}
        found = {}
        for expression in self._expressions(self.parts):
            encoding = self._encodings.get(expression.label)
            if encoding and encoding.levels and expression.label in reduced:
                column, role = self._scope.uses(expression)[0]
                found[expression.label] = (column if role in ("bare", "factor") else None, encoding)
        return found

    def check_functions(self, expressions: Iterable[Expression]) -> None:
        """Raise if a function of the user's has changed since the fit."""
        for expression in expressions:
            if probe := self._probes.get(expression.label):
                probe.check(self._scope, expression)

    def part_variables(self, part: str) -> list[str]:
        """The data columns that a part needs; for ``"fixed"``, those of the offset too."""
        return list(self._scope.columns(*self._expressions([part])))

    def rows(
        self,
        data: Any,
        *,
        response: bool = False,
        groups: bool = False,
        parts: Iterable[str] | None = None,
    ) -> Rows:
        """Code new data as the fitted data was coded.

        Parameters
        ----------
        data : DataFrame
            Rows that lack a needed value are left out; see `Rows.positions`.
        response : bool
            Whether to read the score.
        groups : bool
            Whether to read the ids and sort by them. Otherwise each row is its own subject.
        parts : iterable of str, optional
            The matrices to build; all by default. The offset comes with ``"fixed"``.

        Returns
        -------
        Rows
            Possibly empty, and without weights.

        Raises
        ------
        FormulaError
            If a column is absent or of the wrong kind, or has a level that the fit lacked.
        """
        parts = list(self.parts if parts is None else parts)
        tests, expressions = self._parsed.tests if response else (), self._expressions(parts)
        expressions += self._parsed.outcomes if response and not tests else ()
        table = Table(data)
        sample = self._sample(table, expressions, self.group if groups else None, tests)
        if self.groupings:
            sample = self._with_groupings(sample, table, groups)
        return self.assemble(sample, self._values(sample, expressions), parts, response=response)

    def trials(self, data: Any) -> FloatArray | None:
        """The total of ``cbind`` for every row of ``data``, NaN where a value is missing.

        ``cbind(y, n - y)`` needs only ``n``. The result is None if the response is not
        ``cbind``, or a column that the total needs is absent.
        """
        total = self._parsed.total
        expressions = [total] if total else list(self._parsed.outcomes)
        table = Table(data)
        needed = self._scope.columns(*expressions)
        if self._parsed.failures is None or any(table.find(name) is None for name in needed):
            return None
        if not needed:
            return np.full(table.n_rows, self._scope.evaluate(expressions[0], {}), dtype=np.float64)
        sample = self._sample(table, expressions, None)
        values = self._values(sample, expressions)
        trials = np.full(table.n_rows, np.nan)
        trials[sample.positions] = sum(as_vector(e.label, values[e.label]) for e in expressions)
        return trials

    def _sample(
        self,
        table: Table,
        expressions: list[Expression],
        group: str | None,
        tests: tuple[Expression, ...] = (),
    ) -> Sample:
        needed, optional = self._scope.columns(*expressions), self._scope.columns(*tests)
        # A test that nobody took needs no column.
        absent = [name for name in optional if name not in needed and table.find(name) is None]
        if absent and len(absent) == len(optional):
            raise table.no_such_column(absent[0])
        for name in absent:
            if fold(name) in map(fold, table.names):
                raise table.no_such_column(name)
        columns: dict[str, Column] = {
            name: (read_labels if name in self._factors else read_numbers)(name, table.column(name))
            for name in dict.fromkeys([*needed, *optional])
            if name not in absent
        }
        columns |= {name: np.full(table.n_rows, np.nan) for name in absent}
        sample = complete_rows(
            table, columns, group, [self._scope.columns(x) for x in tests], needed
        )
        for name, column in sample.columns.items():
            if isinstance(column, Labels):
                levels, ordered = self._factors[name]
                sample.columns[name] = replace(column.recode(levels, name), ordered=ordered)
        return sample

    def _with_groupings(self, sample: Sample, table: Table, groups: bool) -> Sample:
        """Add those of the groupings' columns that the data has, missing values and all."""
        groupings = [x for x in self.groupings if groups or x.kind == "visit"]
        for name in (name for grouping in groupings for name in grouping.columns):
            if name not in sample.columns and table.find(name) is not None:
                sample.columns[name] = read_labels(name, table.column(name))[sample.positions]
        return by_family(sample, groupings)[0]

    def _values(self, sample: Sample, expressions: list[Expression]) -> dict[str, Value]:
        if not len(sample):
            return {e.label: {"": np.empty(0)} for e in expressions}
        self.check_functions(expressions)
        return {e.label: compute(self._scope, e, sample.columns, len(sample)) for e in expressions}

    def assemble(
        self,
        sample: Sample,
        values: dict[str, Value],
        parts: list[str],
        *,
        response: bool,
        weights: FloatArray | None = None,
    ) -> Rows:
        """Arrange evaluated expressions as `Rows`: the last step of `rows` and of `build`."""
        y = trials = offset = None
        if response and self.tests:
            y = code_tests(self._parsed, self._scope, sample, self.test_levels)
        elif response:
            y, trials = code_response(self._parsed, values, self.response_levels)
        if "fixed" in parts and self._parsed.offsets:
            offset = np.sum([as_vector(e.label, values[e.label]) for e in self._parsed.offsets], 0)
        return Rows(
            y=y,
            trials=trials,
            matrices={part: self._layouts[part].fill(values, len(sample)) for part in parts},
            offset=offset,
            subject=sample.subject,
            ids=sample.ids,
            positions=sample.positions,
            index=sample.index,
            weights=weights,
            n_dropped=sample.n_dropped,
            dropped_by_column=sample.dropped_by_column,
            n_subjects_dropped=sample.n_subjects_dropped,
            _columns=sample.columns,
            _group=sample.group,
        )

    def to_state(self) -> dict[str, Any]:
        """Describe the design with JSON's types and numeric arrays only.

        Raises
        ------
        FormulaError
            If a formula uses a function that cannot be imported by name.
        """
        content = {f.name.lstrip("_"): getattr(self, f.name) for f in fields(self)}
        content["scope"] = vars(self._scope)
        for name in ("variables", "encodings", "probes"):
            content[name] = {key: asdict(value) for key, value in content[name].items()}
        return {"version": _STATE_VERSION} | {k: to_plain(v, k) for k, v in content.items()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], trusted: bool = False) -> Design:
        """Rebuild a design from `to_state`.

        Raises
        ------
        FormulaError
            Unless ``trusted``, if it needs more than our functions and NumPy's maths.
        """
        if state.get("version") != _STATE_VERSION:
            raise FormulaError(
                f"The saved formula has format {state.get('version')!r}, but this release reads "
                f"format {_STATE_VERSION}. Upgrade mixedcog."
            )
        content = {
            f.name: from_plain(state[key], trusted)
            for f in fields(cls)
            if (key := f.name.lstrip("_")) in state
        }
        content["_scope"] = Scope(**content["_scope"])
        for name, kind in (("variables", Variable), ("_encodings", Encoding), ("_probes", Probe)):
            content[name] = {key: kind(**value) for key, value in content.get(name, {}).items()}
        design = cls(**content)
        if not trusted:
            check_harmless(design._scope, design.expressions)
        return design
