def results(member, expect):
    checks = member("doctor", "--json", expect=expect).json()["checks"]
    return {check["id"]: f"{check['level']} {check['summary']} | {check['repair']}" for check in checks}


def test_what_an_app_and_a_repository_lack_for_issues_and_merging_is_named(make_member, github_host):
    loops = {"code": {"auto_merge": True}, "asked": {"brief": "builtin:issue", "issue_label": "fix-me"}}
    member = make_member(host=github_host, loop=loops)
    member.repository.state.rules["main"] = [{"type": "merge_queue"}]
    app, member.env = member.repository.install_app(statuses="read")

    found = results(member, 1)
    assert found["forge.issues.asked"].startswith("FAIL the App acme-repairs lacks write access to Issues")
    assert found["forge.labels"].startswith("WARN") and "fix-me" in found["forge.labels"]
    assert found["forge.checks"].startswith("FAIL") and "check runs" in found["forge.checks"]
    assert "merge queue" in found["forge.merge.code"]

    app.permissions |= {"issues": "write", "checks": "read"}
    member.configure(loop={"code": {"auto_merge": False}})("setup", expect=0)
    found = results(member, 0)
    assert [found[id][:4] for id in ("forge.issues.asked", "forge.labels", "forge.checks")] == ["PASS"] * 3
