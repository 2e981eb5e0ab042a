"""Checks on GitLab: the jobs of a commit's pipelines and their children, and the statuses of other services."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from touchstone.forges.common import hosted
from touchstone.forges.gitlab import schema
from touchstone.forges.gitlab.project import GitLabProject
from touchstone.ports.forge import MOST_DETAIL, Check, CheckState
from touchstone.system import http

PIPELINE = ".gitlab-ci.yml"
"""The name of a pipeline as a whole."""
_MOST_LOGS, _KEPT_LOG_BYTES = 5, 256_000
_DEEPEST_CHILD = 2
_UNDER_WAY = ("created", "waiting_for_resource", "waiting_for_callback", "preparing", "pending", "running", "scheduled")
_STATES: dict[str, CheckState] = {
    "success": "success",
    "skipped": "missing",
    **dict.fromkeys((*_UNDER_WAY, "manual"), "pending"),
}
_END_OF_SCRIPT = re.compile(r"section_end:\d+:step_script")
_LOG_MARKUP = re.compile(r"section_(?:start|end):\d+:[^\r\n]*\r|\x1b\[\d*K|^\d{4}-[\d:.T-]+Z \w\w[OE][ +]", re.M)
# A parallel job is `test 1/3`, and one of a matrix `test: [3.12]`.
_INSTANCE = re.compile(r" \d+/\d+$|: \[.*\]$")


class _Result(NamedTuple):
    """`state` is "missing" for a job that did not run. An `optional` job counts only when it is asked for by name."""

    name: str
    state: CheckState
    optional: bool = False
    job: schema.Job | None = None


class GitLabChecks(GitLabProject):
    def check_state(self, name: str, branch: str) -> CheckState:
        tip = self._branch(branch)
        return _state_of(name, self._results(tip.sha, branch)) if tip else "missing"

    def required_check_state(self, name: str, commit: str) -> CheckState:
        return _state_of(name, self._all_results(commit))

    def checks(self, commit: str) -> list[Check]:
        results = [each for each in self._all_results(commit) if not each.optional]
        by_name: dict[str, list[_Result]] = {}
        for result in results:
            by_name.setdefault(result.name, []).append(result)
        # A pipeline is listed only if its jobs do not explain its state, as when its file is invalid.
        explained = {"success", *(each.state for each in results if each.job)}
        checks, failures = [], 0
        for name, same in by_name.items():
            state = hosted.worst(each.state for each in same)
            job = next((each.job for each in same if each.state == state), None)
            if state != "missing" and (job or state not in explained):
                failures += state == "failure"
                log = self._log(job) if job and state == "failure" and failures <= _MOST_LOGS else ""
                checks.append(hosted.check(name, state, log or (job.description if job else None)))
        return checks

    def _all_results(self, commit: str) -> list[_Result]:
        return [result for sha in (commit, *self._trial_merges(commit)) for result in self._results(sha)]

    def _trial_merges(self, commit: str) -> Iterator[str]:
        """A merged results pipeline runs on a commit of GitLab's own, which merges this one into its base."""
        for listed in self._api.each_if_offered(schema.MergeRequest, f"/repository/commits/{commit}/merge_requests"):
            if (listed.state, listed.sha) == ("opened", commit):
                pipeline = self._api.get(schema.MergeRequest, f"/merge_requests/{listed.iid}").head_pipeline
                if pipeline and pipeline.sha != commit:
                    trial = self._api.find(schema.Commit, f"/repository/commits/{pipeline.sha}")
                    if trial and commit in (trial.parent_ids or ()):
                        yield pipeline.sha

    def _results(self, commit: str, branch: str | None = None) -> Iterator[_Result]:
        """The results of the latest pipeline of each kind. A project that has turned CI off has none."""
        if self._project.builds_access_level == "disabled":
            return
        where = {"ref": branch} if branch else {}
        listed = self._api.each(schema.Pipeline, "/pipelines", under=None, sha=commit, **where)
        latest = {(each.ref, each.source): each for each in sorted(listed, key=lambda each: each.id)}.values()
        path = f"/repository/commits/{commit}/statuses"
        statuses = list(self._api.each(schema.Job, path, under=None, **where)) if latest else []
        for pipeline in latest:
            own = [
                each
                for each in statuses
                if each.pipeline_id == pipeline.id or (each.pipeline_id is None and each.ref == pipeline.ref)
            ]
            if pipeline.source != "external":
                # A branch is not red, nor about to change, while its deployment waits for a person.
                waits = branch and pipeline.status == "manual"
                yield _Result(PIPELINE, "success" if waits else _STATES.get(pipeline.status, "failure"))
            yield from self._jobs(pipeline, own)

    def _jobs(
        self, pipeline: schema.Pipeline, jobs: Sequence[schema.Job], parents: tuple[str, ...] = ()
    ) -> Iterator[_Result]:
        triggers = self._api.each(schema.Job, f"/pipelines/{pipeline.id}/bridges")
        latest = {job.name: job for job in sorted((*jobs, *triggers), key=lambda job: job.id)}
        for job in latest.values():
            result = _result(" / ".join((*parents, job.name)), job, pipeline)
            yield result
            child = job.downstream_pipeline
            if child and child.project_id == self._project.id and len(parents) < _DEEPEST_CHILD:
                own = list(self._api.each(schema.Job, f"/pipelines/{child.id}/jobs"))
                for each in self._jobs(child, own, (*parents, job.name)):
                    yield each._replace(optional=each.optional or job.allow_failure)

    def _log(self, job: schema.Job) -> str:
        """The end of its script's output. Empty for another service's status, which has no log."""
        kept = b""
        try:
            for chunk in self._api.server.chunks("GET", f"{self._api.root}/jobs/{job.id}/trace", {}):
                kept = (kept + chunk)[-_KEPT_LOG_BYTES:]
        except http.Unreachable:
            return ""
        whole_lines = kept.partition(b"\n")[2] if len(kept) == _KEPT_LOG_BYTES else kept
        script = _END_OF_SCRIPT.split(whole_lines.decode(errors="replace"))[0]
        return hosted.readable(_LOG_MARKUP.sub("", script)).strip()[-MOST_DETAIL:]


def _result(name: str, job: schema.Job, pipeline: schema.Pipeline) -> _Result:
    if job.status == "skipped":
        # It was either not needed, or kept from running by an earlier job's failure.
        stopped = _STATES.get(pipeline.status, "failure") == "failure"
        return _Result(name, "failure" if stopped else "success", optional=True, job=job)
    return _Result(name, _STATES.get(job.status, "failure"), job.allow_failure, job)


def _state_of(name: str, results: Iterable[_Result]) -> CheckState:
    return hosted.worst(each.state for each in results if name in _names_of(each.name))


def _names_of(name: str) -> set[str]:
    """A child pipeline's job also goes by its own name and its trigger's."""
    return {name, *(each for part in name.split(" / ") for each in (part, _INSTANCE.sub("", part)))}
