"""Checks members' settings. Those of members that differ in nothing but their slugs are checked once."""

from collections.abc import Sequence

from touchstone.config.checks.faults import Fault
from touchstone.config.checks.rules import forge_faults
from touchstone.config.files import FolderFiles
from touchstone.config.layers import Layer
from touchstone.config.locate import CONFIG_NAME
from touchstone.config.schema import Settings
from touchstone.config.toml.document import Data
from touchstone.fleet.project.member import resolve_member
from touchstone.fleet.project.shared_files import Delivery

Checked = tuple[Settings | None, list[Fault]]


class Resolver:
    def __init__(self) -> None:
        self._faultless: dict[object, tuple[Settings, Data]] = {}

    def resolve(self, layers: Sequence[Layer], delivery: Delivery, files: FolderFiles | None) -> Checked:
        """The last layer is the member's identity, and holds only its `[forge]` table."""
        *shared, identity = layers
        slug = identity.data["forge"]["slug"]
        own = (files.read(CONFIG_NAME),) if files else ()
        key = own, repr([*(layer.data for layer in shared), identity.data["forge"] | {"slug": None}])
        if key in self._faultless:
            alike, forge = self._faultless[key]
            if not any(forge_faults(forge | {"slug": slug})):
                return alike.model_copy(update={"forge": alike.forge.model_copy(update={"slug": slug})}), []
        settings, stack, faults = resolve_member(layers, delivery, files)
        read_no_other_file = not files or len(files.seen) == 1
        if settings and not faults and read_no_other_file and stack.layers_setting(("forge", "slug")) == [identity]:
            self._faultless[key] = settings, stack.data["forge"]
        return settings, faults
