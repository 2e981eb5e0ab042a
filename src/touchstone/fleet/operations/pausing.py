"""Pauses members: at once in a container that runs, and otherwise through the hub, which tells them when they wake."""

import secrets
from collections.abc import Sequence

from pydantic import TypeAdapter

from touchstone.core.errors import TouchstoneError
from touchstone.core.hub.messages import Pause
from touchstone.core.hub.snapshot import MOST_PAUSED_AT_ONCE, PauseOrder
from touchstone.fleet.operations.commands import Reply
from touchstone.fleet.operations.hub_access import HubAccess, ask_hub

_REASONS_BY_MEMBER = TypeAdapter(dict[str, str])


def through_hub(
    hub: HubAccess, replies: Sequence[Reply], loop: str | None, *, paused: bool, reason: str | None
) -> list[Reply]:
    """Stores the pause at the hub for each member that could not be asked, and gives the updated replies."""
    pause = Pause(
        id=secrets.token_hex(8), loop=loop[:300] if loop else None, paused=paused, reason=reason and reason[:1000]
    )
    results = []
    said = f"{loop or 'It'} is {'paused' if paused else 'no longer paused'}; the hub tells it before it does anything."
    for start in range(0, len(replies), MOST_PAUSED_AT_ONCE):
        batch = replies[start : start + MOST_PAUSED_AT_ONCE]
        away = tuple(reply.member for reply in batch if reply.exit_code is None)
        told = tuple(reply.member for reply in batch if reply.exit_code == 0)
        order = PauseOrder(pause=pause, members=away, told=told)
        try:
            refused = ask_hub(hub, "/operator/pause", order, _REASONS_BY_MEMBER.validate_json)
        except TouchstoneError as error:
            refused = dict.fromkeys(away, str(error))
        for reply in batch:
            if reply.member in refused:
                results.append(Reply(reply.member, None, "", refused[reply.member]))
            else:
                results.append(Reply(reply.member, 0, f"{said}\n", "") if reply.exit_code is None else reply)
    return results
