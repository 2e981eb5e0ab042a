"""What a maintainer must write to switch on the gates that are off."""

from collections.abc import Iterator

import tomlkit

from touchstone.config.layers import Stack
from touchstone.config.schema import Settings


def enabling_lines(settings: Settings, stack: Stack) -> Iterator[str]:
    """For each disabled gate, text that can be pasted at the end of the repository's own file."""
    for name, target in settings.target.items():
        header = f"target.{tomlkit.key(name).as_string()}.validation"
        for index, gate in enumerate(target.validation):
            if gate.enabled:
                continue
            argv = tomlkit.item(gate.argv).as_string()
            if stack.layers_setting(("target", name, "validation", index))[-1].kind == "repository":
                # A second entry with the same argv would be another gate.
                yield f"# Set enabled = true in your own entry of {header} with argv = {argv}"
            else:
                yield f"[[{header}]]\nargv = {argv}\nenabled = true"
