"""Whether GitHub would let a contributor merge. Its merge call lets an administrator's token past the rules."""

import time

from pydantic import AliasPath, BaseModel, Field

from touchstone.core.errors import TouchstoneError
from touchstone.forges.common.api import Api
from touchstone.forges.github import graphql as github_graphql
from touchstone.ports.forge import Behind, Undecided

# GitHub starts to work out the state when it is first asked for.
_PAUSES = (0.5, 1.0, 2.0)
_MERGEABLE = ("clean", "has_hooks", "unstable")
_UNMET = {
    "REVIEW_REQUIRED": "it needs an approving review",
    "CHANGES_REQUESTED": "a reviewer has asked for changes",
    "blocked": "a rule of the base branch is not met",
    "dirty": "it conflicts with the base branch",
    "draft": "it is a draft",
}
_QUERY = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewDecision mergeQueue { id } } }
}"""


class _Standing(BaseModel):
    state: str
    mergeable_state: str
    head: str = Field(validation_alias=AliasPath("head", "sha"))


class _Reviews(BaseModel):
    decision: str | None = Field(validation_alias=AliasPath("repository", "pullRequest", "reviewDecision"))
    queue: object = Field(validation_alias=AliasPath("repository", "pullRequest", "mergeQueue"))


def check_rules_are_met(repository: Api, graphql: Api, slug: str, number: int, head: str) -> None:
    standing = _standing(repository, number)
    if (standing.state, standing.head) != ("open", head):
        raise TouchstoneError("merge-refused", f"pull request {number} is no longer open at {head[:12]}")
    owner, name = slug.split("/")
    reviews = github_graphql.ask(graphql, _Reviews, _QUERY, owner=owner, name=name, number=number)
    if reviews and reviews.queue:
        raise TouchstoneError("merge-refused", "the base branch has a merge queue, which Touchstone does not use")
    if reviews and reviews.decision not in (None, "APPROVED"):
        raise _unmet(str(reviews.decision))
    if reviews is None or standing.mergeable_state == "unknown":
        raise Undecided("merge-refused", "GitHub has yet to work out whether it may be merged")
    if standing.mergeable_state == "behind":
        raise Behind("merge-refused", "its branch is not up to date with the base branch")
    if standing.mergeable_state not in _MERGEABLE:
        raise _unmet(standing.mergeable_state)


def _standing(repository: Api, number: int) -> _Standing:
    for pause in _PAUSES:
        standing = repository.get(_Standing, f"/pulls/{number}")
        if standing.mergeable_state != "unknown" or standing.state != "open":
            return standing
        time.sleep(pause)
    return repository.get(_Standing, f"/pulls/{number}")


def _unmet(word: str) -> TouchstoneError:
    return TouchstoneError("merge-refused", _UNMET.get(word, f'GitHub gives its state as "{word}"'))
