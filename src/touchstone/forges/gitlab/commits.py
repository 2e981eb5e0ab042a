"""Our commits on GitLab: whose they are, the rules that they must pass, and making one through the API."""

import base64
import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from touchstone.core.identity import Identity
from touchstone.forges.gitlab import schema
from touchstone.forges.gitlab.project import GitLabProject
from touchstone.ports.forge import NewCommit, PushRules, TextRule

_EXECUTABLE = "100755"


class GitLabCommits(GitLabProject):
    def identity(self) -> Identity:
        """An administrator can move the private addresses to another host, which only `commit_email` shows."""
        user = self._user
        private = f"{user.id}-{user.username}@"
        if user.commit_email and (user.commit_email.startswith(private) or "@noreply." in user.commit_email):
            return Identity(user.name, user.commit_email)
        return Identity(user.name, f"{private}users.noreply.{urlsplit(self._url).hostname}")

    def push_rules(self, branch: str, base: str) -> PushRules:
        """Only the paid plans have push rules."""
        found = self._api.each_if_offered(schema.PushRule, "/push_rule", paged=False)
        rule = found[0] if found else schema.PushRule()
        texts = (
            TextRule("branch", rule.branch_name_regex or ""),
            # GitLab matches a message in multi-line mode.
            TextRule("message", _multiline(rule.commit_message_regex)),
            TextRule("message", _multiline(rule.commit_message_negative_regex), forbidden=True),
            TextRule("author_email", rule.author_email_regex or ""),
            TextRule("committer_email", rule.author_email_regex or ""),
        )
        return PushRules(
            closed=self._why_closed(branch),
            signed=bool(rule.reject_unsigned_commits),
            signed_off=bool(rule.reject_non_dco_commits),
            texts=tuple(each for each in texts if each.pattern),
        )

    def make_commit(self, new: NewCommit) -> None:
        author = {"author_name": new.author.name, "author_email": new.author.email}
        fields = {"branch": new.branch, "commit_message": new.message, "actions": list(_actions(new)), **author}
        self._api.send_once("POST", "/repository/commits", fields)

    def _why_closed(self, branch: str) -> str:
        """Of several protections that match, the most permissive counts."""
        protections = self._api.each_if_offered(schema.ProtectedBranch, "/protected_branches")
        matching = [
            each for each in protections if re.fullmatch(".*".join(map(re.escape, each.name.split("*"))), branch)
        ]
        if not matching or any(self._applies_to_us(grant) for each in matching for grant in each.push_access_levels):
            return ""
        return f'the protection of "{matching[0].name}" does not let {self._user.username} push'

    def _applies_to_us(self, grant: schema.Grant) -> bool:
        """A group's members are not looked up, so a grant to one may be ours."""
        if grant.user_id or grant.group_id or grant.deploy_key_id:
            return grant.user_id == self._user.id or grant.group_id is not None
        return 0 < (grant.access_level or 0) <= self._access_level(self._user)


def _multiline(pattern: str | None) -> str:
    return f"(?m){pattern}" if pattern else ""


def _actions(new: NewCommit) -> Iterator[dict[str, object]]:
    for file in new.files:
        if file.mode is None:
            yield {"action": "delete", "file_path": file.path}
            continue
        content = {"content": base64.b64encode(file.content).decode(), "encoding": "base64"}
        yield {"action": "update" if file.old_mode else "create", "file_path": file.path, **content}
        if (file.mode == _EXECUTABLE) != (file.old_mode == _EXECUTABLE):
            yield {"action": "chmod", "file_path": file.path, "execute_filemode": file.mode == _EXECUTABLE}
