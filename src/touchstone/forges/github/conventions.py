"""What a repository's conventions need of GitHub: our address, its rulesets, people, and commits that it signs."""

import base64
import re
from collections.abc import Sequence
from urllib.parse import quote, urlsplit

from touchstone.core.identity import Identity
from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.forges.common.hosted_forge import HostedForge
from touchstone.forges.github import schema
from touchstone.ports.forge import DescriptionRules, NewCommit, PushRules, TextRule

_TEMPLATES = tuple(
    f"{folder}pull_request_template{ending}" for folder in (".github/", "", "docs/") for ending in (".md", ".txt", "")
)
_ABOUT = {
    "branch_name_pattern": "branch",
    "commit_message_pattern": "message",
    "commit_author_email_pattern": "author_email",
    "committer_email_pattern": "committer_email",
}
_OPERATORS = {"starts_with": r"\A{}", "ends_with": r"{}\Z", "contains": "{}"}
_COMMIT = "mutation($input: CreateCommitOnBranchInput!) { createCommitOnBranch(input: $input) { clientMutationId } }"


class GitHubConventions(HostedForge):
    _graphql: Api

    def identity(self) -> Identity:
        login = self._login
        account = self._rest.find(schema.Person, f"/users/{quote(login)}" if login.endswith("[bot]") else "/user")
        number = f"{account.id}+" if account and account.id else ""
        return Identity(login, f"{number}{login}@users.noreply.{urlsplit(self._url).hostname}")

    def push_rules(self, branch: str, base: str) -> PushRules:
        """From rulesets, and from the base's classic protection if the token is an administrator's."""
        rules, of_base = self._binding_rules(branch), self._binding_rules(base)
        kinds = {rule.type for rule in rules}
        path = f"/branches/{quote(base, safe='')}/protection"
        classic = self._api.each_if_offered(schema.ClassicProtection, path, paged=False)
        return PushRules(
            closed="a ruleset restricts who creates it" if "creation" in kinds else "",
            signed="required_signatures" in kinds,
            signed_to_merge=any(rule.type == "required_signatures" for rule in of_base)
            or any(each.signed for each in classic),
            texts=tuple(_text_rule(rule) for rule in rules if rule.type in _ABOUT),
        )

    def description_rules(self) -> DescriptionRules:
        return DescriptionRules(_TEMPLATES, hosted.LONGEST_DESCRIPTION)

    def add_people(self, number: int, reviewers: Sequence[str], assignees: Sequence[str]) -> list[str]:
        def assign(name: str) -> bool:
            # GitHub ignores a name that it cannot assign.
            issue = self._api.post(
                schema.Assigned, f"/issues/{number}/assignees", {"assignees": [name]}, repeatable=True
            )[0]
            return name.lower() in {each.login.lower() for each in issue.assignees or ()}

        return self._ask_reviewers(number, reviewers) + hosted.refused(assignees, assign)

    def make_commit(self, new: NewCommit) -> None:
        """GitHub names the token's account as the author. A repeat is refused, as the head has then moved."""
        headline, _, body = new.message.partition("\n")
        written = [each for each in new.files if each.mode]
        fields = {
            "branch": {"repositoryNameWithOwner": self._repository.full_name, "branchName": new.branch},
            "expectedHeadOid": new.parent,
            "message": {"headline": headline, "body": body.strip("\n")},
            "fileChanges": {
                "additions": [
                    {"path": each.path, "contents": base64.b64encode(each.content).decode()} for each in written
                ],
                "deletions": [{"path": each.path} for each in new.files if each.mode is None],
            },
        }
        schema.graphql(self._graphql, schema.Empty, _COMMIT, input=fields)

    def _binding_rules(self, branch: str) -> list[schema.Rule]:
        """The rules about pushes that our account may not bypass."""
        listed = self._api.each_if_offered(schema.Rule, f"/rules/branches/{quote(branch, safe='')}")
        rules = [rule for rule in listed if rule.type in (*_ABOUT, "creation", "required_signatures")]
        bypassed = {
            number
            for number in {rule.ruleset_id for rule in rules if rule.ruleset_id}
            for ruleset in self._api.each_if_offered(schema.Ruleset, f"/rulesets/{number}", paged=False)
            if ruleset.current_user_can_bypass in ("always", "exempt")
        }
        return [rule for rule in rules if rule.ruleset_id not in bypassed]


def _text_rule(rule: schema.Rule) -> TextRule:
    pattern = _OPERATORS[rule.operator].format(re.escape(rule.pattern)) if rule.operator in _OPERATORS else rule.pattern
    return TextRule(_ABOUT[rule.type], pattern, rule.negate)  # type: ignore[arg-type]
