"""A repository's labels on GitHub. Making one takes write access to Issues; applying one does not."""

from collections.abc import Sequence
from urllib.parse import quote

from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.forges.common.hosted import Label
from touchstone.forges.common.refusals import Refused

_FIX = "run `touchstone setup` once with a token that has write access to Issues, or create the label on GitHub"


def missing(repository: Api, names: Sequence[str]) -> list[str]:
    return [name for name in names if not repository.find(Label, f"/labels/{quote(name, safe='')}")]


def create(repository: Api, name: str) -> None:
    api = repository.with_fix(403, f'the label "{name}" is missing, so {_FIX}')
    try:
        api.post(Label, "/labels", {"name": name, "color": hosted.LABEL_COLOUR})
    except Refused as refusal:
        if "already_exists" not in str(refusal):
            raise
