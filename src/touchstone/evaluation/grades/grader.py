"""Applies a card to a run's figures, and collects every fault that shows only against them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from touchstone.core.sanitize import first_few
from touchstone.evaluation.bundles.folder import escaped
from touchstone.evaluation.grades.card import CARD_ERROR, AuditRef, CardFile, Expression, Indicator, Responses
from touchstone.evaluation.grades.expressions import BadFormula, Formula
from touchstone.evaluation.grades.figures import Figures, NoFigure
from touchstone.evaluation.grades.levels import INTERVAL_CONDITIONS, Ceiling, apply_rules, capped
from touchstone.evaluation.grades.movement import Movement
from touchstone.evaluation.grades.schema import GradedIndicator, Measured, MetricRef
from touchstone.evaluation.problems import Diagnostic, refuse_errors

_WITH_INTERVAL = ("estimate", "worst_stratum", "paired_difference")


@dataclass
class Grader:
    """`faults` starts with those that the card and the responses show by themselves."""

    file: CardFile
    tier: str
    this: Figures
    prior: Figures | None
    responses: Responses | None
    faults: list[Diagnostic]
    _movement: Movement | None = field(default=None, init=False)

    def grade(self) -> list[GradedIndicator]:
        """Raises `Refused` with all the faults, in the order of their lines."""
        indicators = self.file.indicators
        if self.prior:
            refs = (ref for each in indicators.values() if each.assessable_at(self.tier) for ref in each.refs)
            self._movement = Movement(self.this, self.prior, (ref for ref in refs if ref.source == "paired_difference"))
        grades = [self._uncapped(position, indicator) for position, indicator in indicators.items()]
        ceilings = [list(self._ceilings(*pair)) for pair in zip(indicators.values(), grades, strict=True)]
        refuse_errors(sorted(self.faults, key=lambda fault: (fault.path != self.file.document.path, fault.line or 0)))
        levels = self.file.card.levels if self.file.card else []
        return [capped(grade, levels, found) for grade, found in zip(grades, ceilings, strict=True)]

    def _uncapped(self, position: int, indicator: Indicator) -> GradedIndicator:
        def ungraded(reason: str | None = None) -> GradedIndicator:
            return GradedIndicator(id=indicator.id, name=indicator.name, verdict="ungraded", reason=reason)

        if not indicator.assessable_at(self.tier):
            return ungraded(f"the card does not assess it at the access tier {self.tier}")
        if isinstance(indicator.metric, AuditRef):
            if not self.responses:
                return ungraded("an assessor grades it; give the responses with --audit")
            if not (response := self.responses.responses.get(indicator.id)):
                return ungraded("the assessor's responses leave it out")
            level = response.level
            return ungraded().model_copy(
                update={"verdict": "graded", "level": level, "uncapped_level": level, "audit": response}
            )
        known = len(self.faults)
        found = [self._measure(position, ref) for ref in indicator.refs]
        self._check_conditions(position, indicator)
        formula = self._formula(position, indicator.metric) if isinstance(indicator.metric, Expression) else None
        if len(self.faults) > known:
            return ungraded()
        if None in found:
            return ungraded("it compares with an earlier run; give one with --prior")
        return self._computed(position, ungraded(), [each for each in found if each], formula)

    def _computed(
        self, position: int, blank: GradedIndicator, measured: list[Measured], formula: Formula | None
    ) -> GradedIndicator:
        indicator = self.file.indicators[position]
        expression = indicator.metric if isinstance(indicator.metric, Expression) else None
        blank = blank.model_copy(update={"measured": measured, "expression": expression and expression.expression})
        if empty := [each.ref.name for each in measured if each.value is None]:
            return blank.model_copy(update={"reason": f"there are no results for {empty[0]}"})
        values = [each.value for each in measured if each.value is not None]
        value, low, high = values[0], measured[0].low, measured[0].high
        if formula and expression:
            try:
                value = formula.evaluate(dict(zip(expression.values, values, strict=True)))
            except BadFormula as error:
                self._formula_fault(position, CARD_ERROR, f"the expression cannot be graded: {error}", "expression")
                return blank
        return apply_rules(
            blank, indicator.assessment, value, value if low is None else low, value if high is None else high
        )

    def _measure(self, position: int, ref: MetricRef) -> Measured | None:
        """None if it needs a prior run and there is none, or after a fault."""
        try:
            if ref.source == "paired_difference":
                return self._movement.measure(ref) if self._movement else None
            run = self.prior if ref.bundle == "prior" else self.this
            return run.measure(ref) if run else None
        except NoFigure as error:
            self.faults.append(self.file.problem(error.code, str(error), position, "metric"))
            return None

    def _check_conditions(self, position: int, indicator: Indicator) -> None:
        source = indicator.metric.source if isinstance(indicator.metric, MetricRef) else "an expression"
        for index, rule in enumerate(indicator.assessment):
            if rule.condition in INTERVAL_CONDITIONS and source not in _WITH_INTERVAL:
                message = f"{source} has no interval for {rule.condition} to read; use one such as greater_equal"
                code = "interval_condition_without_interval"
                self.faults.append(self.file.problem(code, message, position, "assessment", index, "condition"))

    def _formula(self, position: int, metric: Expression) -> Formula | None:
        try:
            formula = Formula.parse(metric.expression)
        except BadFormula as error:
            self._formula_fault(position, CARD_ERROR, f"the expression is refused: {error}", "expression")
            return None
        for name in sorted(set(formula.names) - metric.values.keys()):
            message = f"the expression uses {name!r}; add that to `values`"
            self._formula_fault(position, "expression_name_undeclared", message, "expression")
        for name in sorted(metric.values.keys() - set(formula.names)):
            message = f"the expression never uses {name!r}; use it or remove it"
            self._formula_fault(position, "expression_value_unused", message, "values", name)
        return formula

    def _formula_fault(self, position: int, code: str, message: str, *keys: str) -> None:
        self.faults.append(self.file.problem(code, message, position, "metric", *keys))

    def _ceilings(self, indicator: Indicator, grade: GradedIndicator) -> Iterator[Ceiling]:
        if not (card := self.file.card):
            return
        by_tier = {**card.tier_ceilings, **(indicator.tier_ceilings or {})}
        if level := by_tier.get(self.tier):
            yield Ceiling(level, "access_tier")
        elif card.tier_ceilings and self.tier not in by_tier:
            named = first_few(list(card.tier_ceilings), 8)
            message = f"the plan's access tier is {self.tier!r}, and the card has ceilings only for {named}; add it"
            self.faults.append(self.file.document.problem(CARD_ERROR, escaped(message), "tier_ceilings"))
        if card.summary_only_ceiling and any(each.summary_only for each in grade.measured):
            yield Ceiling(card.summary_only_ceiling, "summary_only")
