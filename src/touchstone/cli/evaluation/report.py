"""`touchstone eval report`."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.cli.evaluation.arguments import existing_folder
from touchstone.cli.evaluation.envelope import answer, enveloped, require_extra
from touchstone.cli.options import add_json_option
from touchstone.core.lazy import LazyModule
from touchstone.evaluation.bundles.folder import escaped
from touchstone.evaluation.problems import Diagnostic, Refused

if TYPE_CHECKING:
    from touchstone.evaluation.report import write
else:
    write = LazyModule("touchstone.evaluation.report.write")

PRACTICE_SET = "nist-ai-800-2"
_SEALS = {
    True: "The bundle is verified.",
    False: "The bundle FAILED verification, so do not rely on its figures; `touchstone eval verify` says why.",
    None: "The folder is not sealed, so it could not be verified.",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", type=existing_folder, metavar="BUNDLE_DIR", help="the bundle")
    parser.add_argument(
        "-c",
        "--conformance",
        default=PRACTICE_SET,
        metavar="SET",
        help=f"the practices to hold the bundle against (default, and the only set: {PRACTICE_SET})",
    )
    parser.add_argument("-o", "--out", type=Path, metavar="FILE", help="the PDF (default: BUNDLE_DIR.pdf, beside it)")
    add_json_option(parser)


@enveloped("bundle")
def execute(args: Namespace) -> int:
    if args.conformance != PRACTICE_SET:
        message = f'--conformance: there is no set of practices "{args.conformance}"; use {PRACTICE_SET}'
        raise Refused(Diagnostic("bundle_error", message))
    require_extra()
    report = write.write_report(args.bundle, args.out)
    statuses = Counter(finding.status for finding in report.findings)
    result = {
        "path": str(report.path),
        "profile": PRACTICE_SET,
        "met": statuses["met"],
        "not_met": statuses["not met"],
        "verified": report.verified,
    }
    unmet = [
        Diagnostic(
            "practice_not_met",
            f"{each.id}: {each.detail}",
            "warning",
            str(args.bundle),
            subject=each.reference or each.id,
        )
        for each in report.findings
        if each.status == "not met"
    ]
    tally = f"{len(report.findings)} practices, {statuses['met']} met, {statuses['not met']} not met"
    return answer(
        args,
        result,
        f"{escaped(str(report.path))}: {tally}",
        *(f"  {each.status:<14}  {each.reference or 'added':<5}  {each.practice}" for each in report.findings),
        _SEALS[report.verified],
        # The lines above already name them.
        problems=unmet if args.json else (),
    )
