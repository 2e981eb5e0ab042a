"""What a repository's conventions need of Gitea: our address, its branch rules, people, and commits that it signs."""

import base64
import re
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote, urlsplit

from touchstone.core.identity import Identity
from touchstone.forges.common import hosted
from touchstone.forges.common.api import ignore_refusal
from touchstone.forges.common.hosted_forge import HostedForge
from touchstone.forges.common.schema import Account
from touchstone.forges.gitea import schema
from touchstone.ports.forge import DescriptionRules, FileChange, NewCommit, PushRules
from touchstone.system import http

_TEMPLATES = tuple(f"{folder}pull_request_template.md" for folder in ("", ".forgejo/", ".gitea/", ".github/", "docs/"))
_GLOB = {
    "**": ".*",
    "*": "[^/]*",
    "?": "[^/]",
    "{": "(?:",
    ",": "|",
    "}": ")",
    "[!": "[^",
    "[": "[",
    "]": "]",
    "-": "-",
}


class GiteaConventions(HostedForge):
    def identity(self) -> Identity:
        """The address that Gitea puts on the account's own edits."""
        person = self._rest.get(schema.Person, "/user")
        name = person.full_name or person.login
        with ignore_refusal(403, 404):
            if not self._rest.get(schema.Privacy, "/user/settings").hide_email:
                return Identity(name, person.email)
        # Only a visitor is shown the private address, whose domain is a setting of the server.
        with ignore_refusal(401, 403, 404):
            visitor = replace(self._rest, server=http.Server(dict))
            return Identity(name, visitor.get(schema.Person, f"/users/{quote(person.login)}").email)
        return Identity(name, f"{person.login.lower()}@noreply.{urlsplit(self._url).hostname}")

    def push_rules(self, branch: str, base: str) -> PushRules:
        """Only an administrator may read them. They are listed by priority, and the first that matches applies."""
        rules = self._api.each_if_offered(schema.BranchRule, "/branch_protections", paged=False)
        own, of_base = (
            next((rule for rule in rules if _matches(rule.rule_name, name)), None) for name in (branch, base)
        )
        return PushRules(
            closed=f'the rule "{own.rule_name}" keeps us from pushing' if own and own.bars(self._login) else "",
            signed=bool(own and own.require_signed_commits),
            signed_to_merge=bool(of_base and of_base.require_signed_commits),
        )

    def description_rules(self) -> DescriptionRules:
        return DescriptionRules(_TEMPLATES, hosted.LONGEST_DESCRIPTION)

    def add_people(self, number: int, reviewers: Sequence[str], assignees: Sequence[str]) -> list[str]:
        def assign(name: str) -> bool:
            # Gitea replaces the whole list, and removes everyone before it looks at a new name.
            if name.lower() not in assignable:
                return False
            held = [each.login for each in self._api.get(schema.Issue, f"/issues/{number}").assignees or ()]
            self._api.send_once("PATCH", f"/issues/{number}", {"assignees": list(dict.fromkeys([*held, name]))})
            return True

        assignable = {each.login.lower() for each in self._api.each(Account, "/assignees")} if assignees else ()
        return self._ask_reviewers(number, reviewers) + hosted.refused(assignees, assign)

    def make_commit(self, new: NewCommit) -> None:
        author = {"name": new.author.name, "email": new.author.email}
        fields = {"branch": new.branch, "message": new.message, "author": author, "files": list(map(_file, new.files))}
        self._api.send_once("POST", "/contents", fields)


def _file(change: FileChange) -> dict[str, str]:
    operation = "delete" if change.mode is None else "update" if change.old_mode else "create"
    content = base64.b64encode(change.content).decode()
    return {"operation": operation, "path": change.path, "content": content, "sha": change.old_object}


def _matches(glob: str, branch: str) -> bool:
    pattern = re.sub(r"\*\*|\[!|.", lambda found: _GLOB.get(found[0]) or re.escape(found[0]), glob)
    try:
        return glob.lower() == branch.lower() or bool(re.fullmatch(pattern, branch))
    except re.error:
        return False
