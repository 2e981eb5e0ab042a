"""The fields of GitLab's replies, to which every reply of the stand-in is held.

GitLab's schema files are not in this repository. `_REQUIRED` restates which fields they require, and with what types,
for the schemas in spec/fixtures/api/schemas/public_api/v4 of gitlabhq/gitlabhq. `_OPTIONAL` has the other fields that
the stand-in sends. Some of them are newer than those schemas. A `?` admits null, and `[kind]` is a list.
"""

from datetime import datetime

_USER = {"int": "id", "str": "name username state avatar_url web_url"}
_REQUIRED = {
    "user": _USER,
    "member": _USER | {"int": "id access_level", "time?": "expires_at"},
    "project": {
        "int": "id star_count forks_count",
        "str": "name name_with_namespace path path_with_namespace ssh_url_to_repo http_url_to_repo web_url",
        "str?": "description default_branch readme_url avatar_url",
        "time": "created_at last_activity_at",
        "[str]": "tag_list",
        "dict": "namespace",
    },
    "commit": {
        "str": "title message author_name author_email committer_name committer_email",
        "str?": "id short_id",
        "time": "created_at authored_date committed_date",
        "[str]": "parent_ids",
    },
    "branch": {
        "str": "name",
        "commit": "commit",
        "bool": "merged protected default developers_can_push developers_can_merge",
    },
    "merge_request": {
        "int": "id iid project_id target_project_id upvotes downvotes user_notes_count",
        # The schema has no null for these two, which GitLab sends for a deleted fork and before the diff is ready.
        "int?": "source_project_id",
        "str?": "sha description merge_commit_sha",
        "str": "title state source_branch target_branch merge_status web_url",
        "time": "created_at updated_at",
        "user": "author",
        "user?": "assignee",
        "[str]": "labels",
        "dict?": "milestone",
        "bool": "work_in_progress merge_when_pipeline_succeeds squash",
        "bool?": "should_remove_source_branch force_remove_source_branch",
    },
    "note": {
        "int": "id noteable_id",
        "str": "body noteable_type",
        "str?": "attachment",
        "user": "author",
        "time": "created_at updated_at",
        "bool": "system",
    },
    "issue": {
        "int": "id iid project_id user_notes_count upvotes downvotes",
        "str": "title state web_url",
        "str?": "description due_date",
        "time": "created_at updated_at",
        "[str]": "labels",
        "dict?": "milestone",
        "[user]": "assignees",
        "user": "author",
        "bool": "confidential",
    },
    "pipeline": {"int": "id", "str": "sha ref status web_url"},
    "job": {
        "int": "id",
        "str": "status stage name ref web_url",
        "bool": "tag archived",
        "int?": "coverage duration queued_duration",
        "time": "created_at",
        "time?": "started_at finished_at erased_at artifacts_expire_at",
        "user": "user",
        "commit?": "commit",
        "pipeline": "pipeline",
        "[dict]": "artifacts",
        "[str]": "tag_list",
        "dict?": "runner project",
    },
}
_OPTIONAL = {
    "user": {"str?": "commit_email"},
    "project": {
        "str": "visibility merge_method squash_option repository_access_level builds_access_level",
        "str?": "ci_config_path marked_for_deletion_on",
        "bool": "archived empty_repo mirror merge_trains_enabled",
        "dict": "forked_from_project",
    },
    "merge_request": {
        "bool": "draft",
        "int": "diverged_commits_count",
        "str": "detailed_merge_status",
        "time?": "merged_at closed_at",
        "[user]": "assignees reviewers",
        "pipeline?": "head_pipeline",
        "dict": "user",
    },
    "note": {"bool": "internal", "dict": "position", "str?": "type"},
    "issue": {"int?": "moved_to_id"},
    "pipeline": {"int": "project_id", "str": "source"},
    "job": {"bool": "allow_failure", "pipeline?": "downstream_pipeline"},
    "label": {"int": "id", "str": "name color", "str?": "description"},
    "status": {"int": "id pipeline_id", "str": "sha ref name status", "str?": "description", "bool": "allow_failure"},
    "version": {"int": "id", "str": "head_commit_sha", "time": "created_at"},
    "approvals": {"int": "id iid project_id", "str": "title state", "[approval]": "approved_by"},
    "approval": {"user": "user"},
    "label_event": {"int": "id", "str": "action", "user": "user", "label?": "label", "time": "created_at"},
    "protected_branch": {"str": "name", "[dict]": "push_access_levels merge_access_levels"},
    "push_rule": {
        "str?": "commit_message_regex commit_message_negative_regex branch_name_regex author_email_regex",
        "bool?": "reject_unsigned_commits reject_non_dco_commits",
    },
}
_PLAIN = {"int": int, "str": str, "bool": bool, "dict": dict, "time": str}
_TIME = "2026-01-01T00:00:00.000Z"


def held_to(kind, value):
    """`value` with every required field that it leaves out. Fails on a wrong type or an unknown field."""
    if kind.endswith("?"):
        return None if value is None else held_to(kind[:-1], value)
    if kind.startswith("["):
        return [held_to(kind[1:-1], item) for item in value]
    if kind in _PLAIN:
        assert type(value) is _PLAIN[kind], f"{value!r} is no {kind}"
        assert kind != "time" or datetime.fromisoformat(value).tzinfo
        return value
    required, optional = _fields(_REQUIRED.get(kind, {})), _fields(_OPTIONAL.get(kind, {}))
    assert not (unknown := value.keys() - (required | optional).keys()), f"a {kind} has no {unknown}"
    blanks = {name: _blank(of) for name, of in required.items()}
    return {name: held_to((required | optional)[name], item) for name, item in (blanks | value).items()}


def _fields(by_kind):
    return {name: kind for kind, names in by_kind.items() for name in names.split()}


def _blank(kind):
    if kind.endswith("?"):
        return None
    return [] if kind.startswith("[") else _TIME if kind == "time" else _PLAIN.get(kind, dict)()
