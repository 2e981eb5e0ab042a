"""A score card and an assessor's responses, as people write them, with every fault that they show by themselves."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar

from pydantic import Field, ValidationError, field_validator

from touchstone.core.sanitize import first_few
from touchstone.evaluation.bundles.folder import escaped
from touchstone.evaluation.documents import Document, Key, describe
from touchstone.evaluation.grades.schema import AuditResponse, MetricRef, Record, Rule
from touchstone.evaluation.problems import Diagnostic

CARD_ERROR = "score_card_error"
Model = TypeVar("Model", bound=Record)


class Expression(Record):
    expression: str = Field(min_length=1)
    values: dict[str, MetricRef] = Field(min_length=1)


class AuditRef(Record):
    source: Literal["audit"]
    question: str = Field(min_length=1)


class Indicator(Record):
    id: str = Field(pattern="^[a-z0-9_]{1,32}$")
    name: str | None = None
    metric: MetricRef | Expression | AuditRef
    assessment: list[Rule] = []
    tier_ceilings: dict[str, str | None] | None = None

    @field_validator("metric", mode="before")
    @classmethod
    def _choose_kind(cls, written: object) -> Record:
        """Left to itself, pydantic would list the faults of all three kinds."""
        if isinstance(written, dict) and written.keys() & {"expression", "values"}:
            return Expression.model_validate(written)
        return (AuditRef if _is_audit(written) else MetricRef).model_validate(written)

    @property
    def refs(self) -> list[MetricRef]:
        if isinstance(self.metric, Expression):
            return list(self.metric.values.values())
        return [self.metric] if isinstance(self.metric, MetricRef) else []

    def assessable_at(self, tier: str) -> bool:
        return (self.tier_ceilings or {}).get(tier, "") is not None


class ScoreCard(Record):
    score_card_name: str = Field(min_length=1)
    levels: list[str] = Field(min_length=2)
    tier_ceilings: dict[str, str] = {}
    summary_only_ceiling: str | None = None
    indicators: list[Indicator] = Field(min_length=1)


class Responses(Record):
    audit_name: str = Field(min_length=1)
    assessor: str = Field(min_length=1)
    assessed_utc: str = Field(min_length=1)
    responses: dict[str, AuditResponse] = Field(min_length=1)


@dataclass(frozen=True)
class CardFile:
    """`indicators` has those that are well formed, by position, so that they are checked even if others are not."""

    document: Document
    card: ScoreCard | None
    indicators: dict[int, Indicator]
    faults: list[Diagnostic]

    @classmethod
    def of(cls, document: Document) -> Self:
        card, faults = parse(document, ScoreCard)
        indicators = {}
        for position, written in _items(document.data, "indicators"):
            with suppress(ValidationError):
                indicators[int(position)] = Indicator.model_validate(written)
        return cls(document, card, indicators, [*faults, *_level_faults(document), *_indicator_faults(document)])

    def problem(self, code: str, message: str, position: int, *keys: Key) -> Diagnostic:
        subject = self.indicators[position].id
        return self.document.problem(
            code, escaped(f"{subject}: {message}"), "indicators", position, *keys, subject=subject
        )

    def response_faults(self, responses: Document, tier: str) -> Iterator[Diagnostic]:
        data = self.document.data
        declared = {str(_at(written, "id")): written for _, written in _items(data, "indicators")}
        skipped = {indicator.id for indicator in self.indicators.values() if not indicator.assessable_at(tier)}
        for key, response in _items(responses.data, "responses"):
            name, keys = str(key), ("responses", key)
            if name not in declared:
                message = f"{name!r} is not an indicator of {self.document.path}; correct the id, or remove it"
                yield responses.problem("audit_indicator_undeclared", message, *keys, subject=name)
            elif not _is_audit(_at(declared[name], "metric")):
                message = f"{name!r} is graded from the run's figures, and not by an assessor; remove this response"
                yield responses.problem("audit_indicator_computed", message, *keys, subject=name)
            elif name not in skipped and (message := _unknown_level(_at(response, "level"), _levels(data))):
                yield responses.problem(CARD_ERROR, message, *keys, "level", subject=name)


def parse(document: Document, model: type[Model]) -> tuple[Model | None, list[Diagnostic]]:
    try:
        return model.model_validate(document.data), []
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:100]:
            unquoted = fault["type"] == "string_type" and not isinstance(fault["input"], dict | list | None)
            message = describe(fault, model) + ("; put it in quotes" if unquoted else "")
            faults.append(document.problem(CARD_ERROR, escaped(message), *fault["loc"]))
        return None, faults


def _level_faults(document: Document) -> Iterator[Diagnostic]:
    data, levels = document.data, _levels(document.data)
    for key, level in _items(data, "levels"):
        if isinstance(level, str) and levels.get(level, key) != key:
            yield document.problem(CARD_ERROR, f"the level {level!r} is there twice", "levels", key)
    places: list[tuple[Key, ...]] = [("tier_ceilings", tier) for tier, _ in _items(data, "tier_ceilings")]
    places.append(("summary_only_ceiling",))
    for position, written in _items(data, "indicators"):
        places += [("indicators", position, "assessment", index, "level") for index, _ in _items(written, "assessment")]
        places += [("indicators", position, "tier_ceilings", tier) for tier, _ in _items(written, "tier_ceilings")]
    for keys in places:
        if message := _unknown_level(_at(data, *keys), levels):
            yield document.problem(CARD_ERROR, message, *keys)


def _indicator_faults(document: Document) -> Iterator[Diagnostic]:
    seen = set()
    for position, written in _items(document.data, "indicators"):
        name, metric, rules = (_at(written, key) for key in ("id", "metric", "assessment"))
        if not isinstance(name, str):
            continue
        faults = {}
        if name in seen:
            faults["id"] = "an earlier indicator has this id"
        if _is_audit(metric) and rules:
            faults["assessment"] = "an assessor gives this one its level; remove `assessment`"
        elif metric and not _is_audit(metric) and not rules:
            faults["assessment"] = "there is no rule to grade by; give `assessment` at least one"
        seen.add(name)
        for key, text in faults.items():
            yield document.problem(CARD_ERROR, escaped(f"{name}: {text}"), "indicators", position, key, subject=name)


def _levels(data: object) -> dict[str, Key]:
    """Each level, with where it first appears."""
    found: dict[str, Key] = {}
    for key, level in _items(data, "levels"):
        if isinstance(level, str):
            found.setdefault(level, key)
    return found


def _unknown_level(level: object, levels: dict[str, Key]) -> str:
    if not levels or not isinstance(level, str) or level in levels:
        return ""
    return escaped(f"{level!r} is not one of the card's levels ({first_few(list(levels), 12)})")


def _is_audit(metric: object) -> bool:
    return isinstance(metric, dict) and (metric.get("source") == "audit" or "question" in metric)


def _at(data: Any, *keys: Key) -> Any:
    """What the file has there, whatever its shape, or None."""
    for key in keys:
        if isinstance(data, list) and isinstance(key, int):
            data = data[key]
        else:
            data = data.get(key) if isinstance(data, dict) else None
    return data


def _items(data: object, key: str) -> list[tuple[Key, Any]]:
    found = _at(data, key)
    if isinstance(found, dict) and key in ("tier_ceilings", "responses"):
        return list(found.items())
    return list(enumerate(found)) if isinstance(found, list) and key not in ("tier_ceilings", "responses") else []
