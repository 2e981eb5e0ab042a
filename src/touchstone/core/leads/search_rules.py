"""Reads ast-grep rules, which come from agents, operators and other repositories, and says where they apply."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from touchstone.core.answers import RULE_CHARACTERS, RULE_MESSAGE_CHARACTERS, SearchRule
from touchstone.core.catalog import PARSED_LANGUAGES
from touchstone.core.lazy import LazyModule
from touchstone.core.sanitize import gist, shorten

if TYPE_CHECKING:
    import yaml
else:
    yaml = LazyModule("yaml")

_MATCHING_KEYS = ("rule", "constraints", "utils")
_LONGEST_FILE = 10 * RULE_CHARACTERS
_BY_ENDING = {ending: name for name, endings in PARSED_LANGUAGES.items() for ending in endings.split()}
_BY_NAME = {**_BY_ENDING, **{name.lower(): name for name in PARSED_LANGUAGES}, "csharp": "C#", "golang": "Go"}


def language_of(rule: SearchRule) -> str | None:
    return _BY_NAME.get(rule.language.strip().lower())


def languages_of(paths: Iterable[str]) -> set[str]:
    return {name for path in paths if (name := _BY_ENDING.get(path.rpartition(".")[2].lower())) and "." in path}


@lru_cache(maxsize=4096)
def digest_of(rule: SearchRule) -> str:
    """The same for rules that differ only in their layout, their message or the spelling of their language."""
    try:
        text = json.dumps(json.loads(rule_file(rule)), sort_keys=True)
    except ValueError:
        text = ascii((rule.language, rule.rule))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def rule_file(rule: SearchRule) -> str:
    """The file for ast-grep, with nothing but what decides a match. Raises ValueError."""
    if (language := language_of(rule)) is None:
        raise ValueError(f'ast-grep has no language "{rule.language}"; use one of {", ".join(PARSED_LANGUAGES)}')
    named = {"id": "search", "language": {"C#": "csharp", "C++": "cpp"}.get(language, language.lower())}
    return json.dumps(named | _matching_part(_document(rule.rule)), default=str, ensure_ascii=False)


def rule_from_file(text: str) -> SearchRule:
    """Reads an ordinary rule file. Raises ValueError."""
    document = _document(text)
    if narrowing := [key for key in ("files", "ignores") if key in document]:
        raise ValueError(f'a search covers all source files, so "{narrowing[0]}" would not apply; remove it')
    if not isinstance(document.get("language"), str):
        raise ValueError('it names no language; add a line such as "language: python"')
    said = [str(document[key]) for key in ("message", "note") if document.get(key)]
    said += [f"The fix: {document['fix']}"] if isinstance(document.get("fix"), str) else []
    if not said:
        raise ValueError('it has no "message"; add one that tells the agent what is wrong, and how to fix it')
    body = yaml.safe_dump(_matching_part(document), sort_keys=False, allow_unicode=True)
    if len(body) > RULE_CHARACTERS:
        raise ValueError(f"the rule is over the limit of {RULE_CHARACTERS:,} characters; split it")
    message = shorten("\n".join(said), RULE_MESSAGE_CHARACTERS)
    rule = SearchRule(language=str(document["language"])[:40], rule=body, message=message)
    rule_file(rule)
    return rule


def _document(text: str) -> Mapping[object, object]:
    if len(text) > _LONGEST_FILE:
        raise ValueError(f"it is over the limit of {_LONGEST_FILE:,} characters")
    try:
        # A few aliases can stand for more text than fits in memory.
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, yaml.SafeLoader)):
            raise ValueError('it uses a YAML alias; name the shared part under "utils" instead')
        document = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"it is not one valid YAML document ({gist(str(error), 200)})") from None
    if not (isinstance(document, dict) and isinstance(document.get("rule"), dict)):
        raise ValueError('it has no table "rule"; write one such as "rule: {pattern: eval($A)}"')
    return document


def _matching_part(document: Mapping[object, object]) -> dict[str, object]:
    part = {key: document[key] for key in _MATCHING_KEYS if document.get(key)}
    try:
        json.dumps(part, default=str)
    except TypeError:
        raise ValueError("one of its keys is not text; put it in quotes") from None
    return part
