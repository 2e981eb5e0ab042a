"""What a repository's configuration already says of its targets."""

from touchstone.config.locate import GENERATED_PATH
from touchstone.config.toml.document import Data, array, parse, table
from touchstone.core.errors import ConfigError
from touchstone.stacks.folders import ROOT, follow
from touchstone.stacks.model import CHOSEN, KnownTarget
from touchstone.stacks.reader import dig, string, strings


def known_targets(own: Data, generated: Data) -> dict[str, KnownTarget]:
    """What `detect` must keep, from the data of a repository's own file and of its generated layer."""
    written, earlier = table(own.get("target")), table(generated.get("target"))
    in_loops = {name for loop in table(own.get("loop")).values() for name in strings(dig(loop, "targets"))}
    by_path: dict[str, tuple[str, KnownTarget]] = {}
    for name in {**earlier, **written}:
        mine, before = table(written.get(name)), table(earlier.get(name))
        chosen = [string(dig(row, "profile")) for row in array(before.get("evidence")) if dig(row, "kind") == CHOSEN]
        if path := string(mine.get("path", before.get("path"))):
            known = KnownTarget(
                follow(ROOT, path),
                profiles=tuple(strings(before.get("profiles"))),
                declared_profiles=(*strings(mine.get("profiles")), *chosen),
                package_managers=(*strings(mine.get("package_managers")), *strings(before.get("package_managers"))),
                declared=name in written or name in in_loops,
            )
            by_path.setdefault(known.path, (name, known))
    return dict(by_path.values())


def generated_data(generated: bytes) -> Data:
    """Nothing, for a file that is broken, as by a merge: replacing it is the cure."""
    try:
        return parse(generated, GENERATED_PATH).data
    except ConfigError:
        return {}
