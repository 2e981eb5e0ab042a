from tests.support.git import make_checkout

LOCAL = """\
[defaults]
forge.provider = "local"
harness = { mode = "external", source = "acme/rules", ref = "main", entrypoint = "index.md" }
"""


def test_a_harness_on_the_local_forge_is_mounted_read_only(operator):
    make_checkout(operator.folder / "local/app", {"a.txt": ""})
    operator.declare({"acme/app": "local/app"}, LOCAL)
    assert "local/rules.git" in operator.sync(expect=78).stderr

    make_checkout(operator.folder / "local/rules", {"index.md": ""})
    operator.sync()
    mount = operator.rendered()["services"]["acme-app"]["volumes"][-1]
    assert (mount["source"], mount["target"], mount["read_only"]) == ("./local/rules.git", "/runner/harness.git", True)
