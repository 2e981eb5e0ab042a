"""`touchstone eval bundle` and `touchstone eval verify`."""

from argparse import ArgumentParser, Namespace

from touchstone.cli.evaluation.arguments import existing_folder
from touchstone.cli.evaluation.envelope import answer, enveloped
from touchstone.cli.options import add_json_option
from touchstone.core.sanitize import counted
from touchstone.evaluation.bundles.folder import escaped
from touchstone.evaluation.bundles.seal import seal
from touchstone.evaluation.bundles.verify import verify_bundle


def configure_bundle(parser: ArgumentParser) -> None:
    parser.add_argument("bundle_dir", type=existing_folder, metavar="BUNDLE_DIR", help="the run folder to seal")
    add_json_option(parser)


@enveloped("bundle_dir")
def execute_bundle(args: Namespace) -> int:
    sealed = seal(args.bundle_dir)
    count, digest = len(sealed.manifest.files), sealed.manifest.sha256
    result = {"path": str(args.bundle_dir), "files": count, "sha256": digest}
    lines = f"{escaped(str(args.bundle_dir))}: sealed {counted(count, 'file')}", f"sha256 {digest}"
    return answer(args, result, *lines, problems=sealed.warnings)


def configure_verify(parser: ArgumentParser) -> None:
    parser.add_argument("bundle_dir", type=existing_folder, metavar="BUNDLE_DIR", help="the bundle to check")
    add_json_option(parser)


@enveloped("bundle_dir")
def execute_verify(args: Namespace) -> int:
    checked = verify_bundle(args.bundle_dir)
    count = len(checked.manifest.files)
    lines = [
        f"{escaped(str(args.bundle_dir))}: verified, {counted(count, 'file')}",
        f"sha256 {checked.manifest.sha256}",
    ]
    result = {"path": str(args.bundle_dir), "files": count}
    return answer(args, result, *(lines if checked.ok else []), problems=checked.problems)
