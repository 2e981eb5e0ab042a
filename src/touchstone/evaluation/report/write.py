"""Verifies a bundle, and writes its report outside it."""

import os
from dataclasses import dataclass
from pathlib import Path

from touchstone import __version__
from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.problems import Diagnostic, Refused
from touchstone.evaluation.report import details, fonts, layout, summary
from touchstone.evaluation.report.contents import Contents
from touchstone.evaluation.report.practices import Finding, assess


@dataclass(frozen=True)
class Report:
    """`verified` is None for a folder that is not sealed."""

    path: Path
    findings: list[Finding]
    verified: bool | None


def write_report(bundle: Path, out: Path | None = None) -> Report:
    """By default the PDF goes beside the bundle, under its name."""
    real = Path(os.path.realpath(bundle))
    beside = real.parent / f"{real.name}.pdf"
    # A link at the default place may have come in the same archive as the bundle, so it is replaced and not followed.
    target = Path(os.path.realpath(out)) if out else beside
    _check_target(real, target)
    contents = Contents.read(bundle)
    findings = assess(contents)
    pdf = _render(contents, findings)
    try:
        Folder(target.parent).write(target.name, pdf)
    except OSError as error:
        message = f"cannot be written: {error.strerror}; give --out another place"
        raise Refused(Diagnostic("os_error", message, path=str(out or beside))) from error
    return Report(out or beside, findings, contents.verified)


def _check_target(bundle: Path, target: Path) -> None:
    # Not by name, as a file system may ignore case.
    if any(folder.is_dir() and folder.samefile(bundle) for folder in target.parents):
        message = f"{target} is inside the bundle, which would then fail verification; give --out a place outside it"
        raise Refused(Diagnostic("bundle_error", message))
    if target.exists() and not target.is_file():
        raise Refused(Diagnostic("os_error", f"{target} is not a regular file; give --out the name of the PDF"))


def _render(contents: Contents, findings: list[Finding]) -> bytes:
    fonts.load()
    state = "Not sealed"
    if contents.verification:
        state = f"Bundle {contents.verification.manifest.sha256[:16]}, "
        state += "verified" if contents.verified else "FAILED verification"
    return layout.document(
        f"Evaluation report: {summary.title_of(contents)}",
        f"{state}. Written by Touchstone {__version__}.",
        summary.first_page(contents, findings),
        list(details.later_pages(contents, findings)),
    )
