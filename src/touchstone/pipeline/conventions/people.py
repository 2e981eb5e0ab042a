"""Gives a new pull request the further labels, the reviewers and the assignees that the settings name."""

import logging

from touchstone.config.schema import ForgeSettings
from touchstone.core.errors import TouchstoneError
from touchstone.ports.forge import ForgeWriter, PullRequest
from touchstone.system.secrets import safe_to_show

log = logging.getLogger(__name__)


def add_labels_and_people(forge: ForgeWriter, pull: PullRequest, settings: ForgeSettings) -> str | None:
    """Returns what could not be set. Nothing here fails a publication, as the pull request is open already."""
    problems = []
    for label in (label for label in dict.fromkeys(settings.labels) if label not in pull.labels):
        try:
            forge.add_labels(pull.number, [label])
        except TouchstoneError as error:
            problems.append(f'the label "{label}" of forge.labels was not added ({error})')
    reviewers, assignees = (
        [name.removeprefix("@") for name in each] for each in (settings.reviewers, settings.assignees)
    )
    try:
        if (reviewers or assignees) and (refused := forge.add_people(pull.number, reviewers, assignees)):
            names = ", ".join(dict.fromkeys(refused))
            problems.append(f"the forge refused {names}, so correct forge.reviewers or forge.assignees")
    except TouchstoneError as error:
        problems.append(f"its reviewers and assignees were not set ({error})")
    if not problems:
        return None
    log.warning("%s: %s", pull.url, said := safe_to_show(", and ".join(problems)))
    return said
