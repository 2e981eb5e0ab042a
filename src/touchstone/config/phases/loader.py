"""Finds a loop's pipeline file, and reads it with the briefs and schemas that it names."""

import hashlib
import posixpath
import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from touchstone.config.checks.faults import Fault, first_faults, quoted, settle, suggest
from touchstone.config.checks.typecheck import typecheck
from touchstone.config.files import BUILTIN, BUILTIN_BRIEFS, Files, builtin_text
from touchstone.config.phases.rules import broken_pipeline_rules, unknown_engines
from touchstone.config.toml.document import parse, plain_text
from touchstone.core.errors import ConfigError, Problem
from touchstone.core.lazy import LazyModule
from touchstone.core.phase_graph import PhaseGraph, PipelineFile
from touchstone.system.resources import resource

if TYPE_CHECKING:
    from touchstone.config.phases import json_artifacts
else:
    json_artifacts = LazyModule("touchstone.config.phases.json_artifacts")

DEFAULT_PIPELINE = "builtin:audit"
BUILTIN_PIPELINES = (DEFAULT_PIPELINE, "builtin:plan")
_PHASE_BRIEFS = tuple(BUILTIN + name for name in (*BUILTIN_BRIEFS, "review"))
_OUTSIDE = re.compile(r"^([/~]|[A-Za-z]:|\.\.(/|$))|\\")


class ParsedPipeline(NamedTuple):
    """A pipeline file, the texts that it names, and its faults. `file` is None if it has a type error."""

    file: PipelineFile | None
    texts: dict[str, str]
    faults: list[Fault]


def load_pipeline(files: Files, reference: str) -> PhaseGraph:
    if complaint := reference_complaint(files, reference):
        raise ConfigError([Problem("unknown-pipeline", complaint)])
    parsed = read_pipeline(files, reference)
    settle(parsed.faults)
    assert parsed.file
    content = ascii((parsed.file.model_dump(exclude_defaults=True), parsed.texts))
    return PhaseGraph(file=parsed.file, texts=parsed.texts, digest=hashlib.sha256(content.encode()).hexdigest())


def pipeline_paths(files: Files, reference: str) -> list[str]:
    """The pipeline's file and those that it names, relative to the configuration's folder."""
    if reference.startswith(BUILTIN):
        return []
    names = load_pipeline(files, reference).texts
    return [reference, *(_beside(reference, name) for name in names if not name.startswith(BUILTIN))]


def reference_complaint(files: Files | None, reference: str) -> str | None:
    """Why a loop cannot name this pipeline. Without `files`, any path inside the repository may be right."""
    if reference in BUILTIN_PIPELINES:
        return None
    is_word = not set("./") & set(reference)
    if reference.startswith(BUILTIN) or (is_word and not (files and files.read(reference) is not None)):
        hint = suggest(BUILTIN + reference.split(":")[-1].strip(), BUILTIN_PIPELINES, closeness=0.8)
        return f"unknown pipeline {quoted(reference)}{hint}"
    return _path_complaint(files, reference)


def read_pipeline(files: Files, reference: str, engines: Collection[str] | None = None) -> ParsedPipeline:
    if reference.startswith(BUILTIN):
        document = parse(resource(f"pipelines/{reference.removeprefix(BUILTIN)}.toml").read_bytes(), reference)
    else:
        document = parse(files.read(reference) or b"", files.describe(reference))
    file, faults = typecheck(PipelineFile, document.data)
    texts: dict[str, str] = {}
    if file:
        faults += [*first_faults(broken_pipeline_rules(file)), *_gather_texts(files, reference, file, texts)]
        faults += unknown_engines(file, engines) if engines else ()
    return ParsedPipeline(file, dict(sorted(texts.items())), [fault.within(document) for fault in faults])


def _gather_texts(files: Files, reference: str, file: PipelineFile, texts: dict[str, str]) -> Iterator[Fault]:
    for index, phase in enumerate(file.phases):
        for field, name, read in (("brief", phase.brief, _brief), ("json_schema", phase.json_schema, _schema)):
            try:
                texts |= {name: read(files, reference, name)} if name else {}
            except ConfigError as error:
                yield Fault(error.code, ("phases", index, field), error.problems[0].message)


def _brief(files: Files, reference: str, name: str) -> str:
    if not name.startswith(BUILTIN):
        return _text(files, _beside(reference, name), "unknown-brief")
    if name not in _PHASE_BRIEFS:
        hint = suggest(name, _PHASE_BRIEFS, closeness=0.8)
        raise ConfigError([Problem("unknown-brief", f"unknown brief {quoted(name)}{hint}")])
    return builtin_text(name.removeprefix(BUILTIN))


def _schema(files: Files, reference: str, name: str) -> str:
    text = _text(files, _beside(reference, name), "unknown-schema")
    if cause := json_artifacts.schema_fault(text):
        message = f"{quoted(name)} is not a valid JSON Schema ({cause:.200}); correct that file"
        raise ConfigError([Problem("invalid-schema", message)])
    return text


def _text(files: Files, path: str, code: str) -> str:
    if complaint := _path_complaint(files, path):
        raise ConfigError([Problem(code, complaint)])
    return plain_text(files.read(path) or b"", path).rstrip()


def _path_complaint(files: Files | None, path: str) -> str | None:
    if _OUTSIDE.search(posixpath.normpath(path)):
        return f'{quoted(path)} must stay inside the repository; use a relative path with "/"'
    if files and files.read(path) is None:
        return f"there is no file {quoted(path)}; add it, or correct the path"
    return None


def _beside(reference: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(reference), name))
