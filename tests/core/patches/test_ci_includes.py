"""What a GitLab CI definition includes is a CI definition too."""

import pytest

from touchstone.core.patches.ci_includes import included

ROOT = ".gitlab-ci.yml"


def is_ci(files):
    return included([ROOT], files, lambda path: files[path].encode())


@pytest.mark.parametrize(
    ("definition", "path"),
    [
        ("include: /ci/a.yml", "ci/a.yml"),
        ("\ufeffinclude:\r\n  - ./ci/a.yml\r\n\r\n", "ci/a.yml"),
        ("include: [{local: 'ci/*.yml', rules: [{changes: [data.yml]}]}]", "ci/new.yml"),
        ("include: {local: 'ci/**/*.yml'}", "ci/a/b/new.yml"),
        ("include: ci/$KIND.yml", "ci/a.yml"),
        ("spec: {inputs: {a: {}}}\n---\ninclude: ci/$[[ inputs.a ]].yml", "ci/a.yml"),
        ("deploy: {trigger: {include: [{local: ci/child.yaml}]}}", "ci/child.yaml"),
        (".a: &a {local: 'ci/[a].yml'}\ninclude: [{<<: *a}]", "ci/[a].yml"),
        ("include: {project: $CI_PROJECT_PATH, file: [/ci/a.yml]}", "ci/a.yml"),
        ("include: [{component: $CI_SERVER_FQDN/$CI_PROJECT_PATH/lint@$CI_COMMIT_SHA}]", "templates/lint.yml"),
        ("include: [{remote: $CI_PROJECT_URL/-/raw/$CI_COMMIT_SHA/ci/a.yml}]", "ci/a.yml"),
        ("include: first.yml", "ci/third.yml"),
        ("include: &again [*again, a.yml]\nb: {script: !reference [.c, script]}", "a.yml"),
    ],
)
def test_every_way_to_include_a_file_is_followed(definition, path):
    files = {ROOT: definition, "first.yml": "include: second.yml", "second.yml": "include: [first.yml, ci/third.yml]"}
    assert is_ci(files)(path) and not is_ci(files)("data.yml")


@pytest.mark.parametrize("definition", ["a: [", "include: $FILE", "a: {trigger: {include: !reference [.b, c]}}"])
def test_if_it_cannot_be_told_every_yaml_file_counts(definition):
    assert is_ci({ROOT: definition})("data.yml") and not is_ci({ROOT: definition})("app.py")
