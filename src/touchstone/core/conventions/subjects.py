"""Reads the form of a repository's commit subjects, and gives a subject that form."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from touchstone.core import sanitize

Form = Literal["plain", "conventional", "area", "bracket"]
_TYPES = frozenset(("build", "chore", "ci", "docs", "feat", "fix", "perf", "refactor", "revert", "style", "test"))
# An area can have the name of any other type.
_ONLY_TYPES = frozenset(("chore", "feat", "fix", "refactor"))
_COLON = re.compile(r"(?P<head>[\w./*-]{1,40}(?:, ?[\w./*-]{1,40})?)(?:\((?P<scope>[^()]{0,40})\))?!?: +(?P<rest>\S.*)")
_BRACKET = re.compile(r"\[(?P<head>[\w./-]{1,40})\]:? +(?P<rest>\S.*)")
_TICKET = re.compile(r"[A-Z][A-Z0-9]+-\d+|\d+")
_AUTOMATIC = re.compile(r"(?:Merge|Revert|Reapply) |(?:fixup|squash|amend)! |v?\d+\.\d+")
_PLACEHOLDER = re.compile(r"\{(subject|Subject|type|scope|loop)\}")
_FEWEST, _USUAL = 3, 0.6
_LONGEST_TEMPLATE, _LONGEST_SCOPE, _FEWEST_CHARACTERS = 60, 30, 20


class Parts(NamedTuple):
    """`head` is the type or the area."""

    form: Form
    head: str
    scope: str
    rest: str

    @property
    def place(self) -> str:
        return self.scope if self.form == "conventional" else self.head


class Style(NamedTuple):
    """`types` and `places`, the scopes or areas, are in order of use. `capital` is None if neither case is usual."""

    form: Form = "plain"
    types: tuple[str, ...] = ()
    places: tuple[str, ...] = ()
    needs_scope: bool = False
    capital: bool | None = None
    full_stop: bool | None = None

    def __str__(self) -> str:
        scope = "(scope)" if self.needs_scope else ""
        start = {"plain": "", "conventional": f"type{scope}: ", "area": "area: ", "bracket": "[area] "}[self.form]
        return f"{start}{'subject' if self.capital is False else 'Subject'}{'.' if self.full_stop else ''}"


class Topic(NamedTuple):
    """What a change is about. `earlier` holds the subjects of commits to the same files, newest first."""

    type: str
    paths: Sequence[str]
    earlier: Sequence[str]
    loop: str
    like: str = ""
    """A subject whose type and scope are taken, in place of those in the text."""


def checked_template(template: str) -> str:
    names = _PLACEHOLDER.findall(template)
    if set("{}") & set(_PLACEHOLDER.sub("", template)):
        raise ValueError("the placeholders are {subject}, {Subject}, {type}, {scope} and {loop}; use only those")
    if sum(name.lower() == "subject" for name in names) != 1:
        raise ValueError('this needs {subject} or {Subject} once; write it like "fix: {subject}"')
    if not template.isprintable() or len(template) > _LONGEST_TEMPLATE:
        raise ValueError(f"write this on one line of at most {_LONGEST_TEMPLATE} characters")
    return template.strip()


def split(subject: str) -> Parts:
    if (found := _COLON.fullmatch(subject)) and not _TICKET.fullmatch(found["head"]):
        is_typed = found["head"].lower() in _TYPES or found["scope"] is not None
        return Parts("conventional" if is_typed else "area", found["head"], found["scope"] or "", found["rest"])
    if (found := _BRACKET.fullmatch(subject)) and not _TICKET.fullmatch(found["head"]):
        return Parts("bracket", found["head"], "", found["rest"])
    return Parts("plain", "", "", subject)


def style_of(subjects: Sequence[str]) -> Style:
    """A trait counts when most of the subjects have it."""
    every = [split(subject) for subject in subjects if subject and not _AUTOMATIC.match(subject)]
    if len(every) < _FEWEST:
        return Style()
    typed = [each for each in every if each.form == "conventional"]
    prefixed = [each for each in every if each.form in ("conventional", "area")]
    bracketed = [each for each in every if each.form == "bracket"]
    has_types = any(each.head.lower() in _ONLY_TYPES or each.scope for each in typed)
    if _most(len(prefixed), every) and _most(len(typed), prefixed):
        if not has_types:
            # Words such as "build" and "perf" mark other kinds of change there, and a fix has no prefix.
            return _with_wording(Style(), [each for each in every if each.form == "plain"])
        scopes = [each.scope for each in typed if each.scope]
        style = Style("conventional", _by_use([each.head for each in prefixed]), _by_use(scopes))
        return _with_wording(style._replace(needs_scope=_most(len(scopes), typed)), typed)
    for form, having in (("area", prefixed), ("bracket", bracketed)):
        if _most(len(having), every):
            return _with_wording(Style(form, places=_by_use([each.head for each in having])), having)  # type: ignore[arg-type]
    return _with_wording(Style(), every)


def conform(text: str, style: Style, template: str | None, topic: Topic, width: int) -> str:
    """One line in the template's form, or else the style's. A type or scope in `text` counts if the history has it."""
    said = split(text := sanitize.line(text, 1_000))
    # Any other word before a colon, such as the name of a class, is part of what the subject says.
    head, is_typed = said.head.lower(), said.head.lower() in {*_TYPES, *map(str.lower, style.types)}
    if template is None and style.form == "plain":
        return _ended(_cased(said.rest if is_typed and style != Style() else text, style.capital), style, width)
    if topic.like:
        said = split(topic.like)._replace(rest=said.rest)
    place = _place(said, style, topic)
    shows_place = "{scope}" in template if template else style.form != "conventional" or place in style.places
    if not (is_typed or (shows_place and head == place.lower())):
        said = said._replace(rest=text)
    if template is None:
        scope = "({scope})" if style.needs_scope or place in style.places else ""
        forms = {"conventional": f"{{type}}{scope}: ", "area": "{scope}: ", "bracket": "[{scope}] "}
        template, words = forms[style.form] + "{subject}", _cased(said.rest, style.capital)
    else:
        words, style = _cased(said.rest, "{Subject}" in template), style._replace(full_stop=False)
    values = {"type": _type(said, style, topic), "scope": place, "loop": topic.loop}

    def filled(subject: str) -> str:
        return _PLACEHOLDER.sub(lambda found: values.get(found[1], subject), template)

    subject = filled(_ended(words, style, max(width - len(filled("")), _FEWEST_CHARACTERS)))
    # A forge reads "fix: ABC-1" as closing that ticket. That is prevented, unless the template itself closes one.
    return sanitize.closing_nothing(subject) if sanitize.closing_nothing(filled("")) == filled("") else subject


def _with_wording(style: Style, subjects: Sequence[Parts]) -> Style:
    capitals = [each.rest[0].isupper() for each in subjects if each.rest[0].lower() != each.rest[0].upper()]
    return style._replace(capital=_usual(capitals), full_stop=_usual([each.rest.endswith(".") for each in subjects]))


def _most(count: int, among: Sequence[object]) -> bool:
    return count > 0 and count >= _USUAL * len(among)


def _usual(answers: Sequence[bool]) -> bool | None:
    return next((answer for answer in (True, False) if _most(answers.count(answer), answers)), None)


def _by_use(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name, _ in Counter(names).most_common() if name == sanitize.plain(name))


def _type(said: Parts, style: Style, topic: Topic) -> str:
    known = {name.lower(): name for name in reversed(style.types)}
    claimed = said.head.lower() if said.form == "conventional" else ""
    usual = topic.type.capitalize() if style.types and style.types[0].istitle() else topic.type
    return known.get(claimed) or known.get(topic.type) or usual


def _place(said: Parts, style: Style, topic: Topic) -> str:
    """The scope or area that the model named, that these files have had, or that is in their path."""
    in_paths = [name.partition(".")[0] for path in topic.paths for name in reversed(path.split("/"))]
    earlier = [each.place if style.form == "conventional" else each.head for each in map(split, topic.earlier)]
    # An earlier "perf" says what that change did, and not where.
    earlier = [name for name in earlier if name and (style.form == "conventional" or name.lower() not in _TYPES)]
    wanted = [said.place, *_by_use(earlier), *in_paths]
    known = {name.lower(): name for name in reversed(style.places)}
    if found := next((known[name.lower()] for name in wanted if name.lower() in known), None):
        return found
    if style.needs_scope:
        # A linter may allow only the scopes that are in use.
        return next(iter(style.places), "all")
    *folders, name = (topic.paths[0] if topic.paths else "").split("/")
    area = folders[-1] if folders else name.lstrip(".").partition(".")[0]
    return re.sub(r"[^\w.-]+", "-", area).strip(".-")[:_LONGEST_SCOPE] or "all"


def _cased(words: str, capital: bool | None) -> str:
    """A name from the code, such as `parseDate`, `HTTP` or `add()`, keeps its case."""
    if capital is None or not re.match(r"[^\W\d_][^\W\d_A-Z]*(?:-[a-z]+|'[a-z]+)*(?:[ ,]|\.?$)", words):
        return words
    return (words[0].upper() if capital else words[0].lower()) + words[1:]


def _ended(words: str, style: Style, width: int) -> str:
    if style.full_stop is None:
        return sanitize.shorten(words, width)
    stop = "." if style.full_stop else ""
    return sanitize.shorten(words.rstrip(". ") or words, width - len(stop)) + stop
