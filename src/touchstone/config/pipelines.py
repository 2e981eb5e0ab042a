"""Finds a loop's pipeline, and reads it with all that it names."""

import hashlib
import posixpath

from touchstone.config.briefs import BUILTIN, builtin_text
from touchstone.config.document import decode, parse
from touchstone.config.faults import settle
from touchstone.config.files import Files
from touchstone.config.pipeline_schema import Pipeline, PipelineFile
from touchstone.config.typecheck import typecheck
from touchstone.system.resources import resource

DEFAULT_PIPELINE = "builtin:audit"


def load_pipeline(files: Files, reference: str) -> Pipeline:
    builtin = reference.startswith(BUILTIN)
    content = (
        resource(f"pipelines/{reference.removeprefix(BUILTIN)}.toml").read_bytes() if builtin else files.read(reference)
    )
    document = parse(content or b"", reference if builtin else files.describe(reference))
    file, faults = typecheck(PipelineFile, document.data)
    settle(fault.within(document) for fault in faults)
    assert file
    texts = {name: _text(files, reference, name) for name in _named(file)}
    digest = hashlib.sha256(ascii((file.model_dump(exclude_defaults=True), texts)).encode()).hexdigest()
    return Pipeline(file=file, texts=texts, digest=digest)


def pipeline_paths(files: Files, reference: str) -> list[str]:
    """The files that it is made of, relative to the configuration's folder."""
    if reference.startswith(BUILTIN):
        return []
    names = _named(load_pipeline(files, reference).file)
    return [reference, *(_beside(reference, name) for name in names if not name.startswith(BUILTIN))]


def _named(file: PipelineFile) -> list[str]:
    return sorted({name for phase in file.phases for name in (phase.brief, phase.json_schema) if name})


def _text(files: Files, reference: str, name: str) -> str:
    if name.startswith(BUILTIN):
        return builtin_text(name.removeprefix(BUILTIN))
    path = _beside(reference, name)
    return "\n".join(decode(files.read(path) or b"", path).splitlines())


def _beside(reference: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(reference), name))
