import os

from tests.support.member import FINDS_NOTHING
from tests.support.registries.registry import NODE_PROJECT, TOKEN, Registry, installing


def test_the_host_installs_with_the_runners_token_which_is_in_no_argument_or_file(make_member, sshd):
    with Registry(tls=False) as registry:
        table = {"url": registry.npm, "token_env": "ACME_TOKEN", "use_for": "npm"}
        target = installing("npm", ["node", "test.js"])
        member = make_member(FINDS_NOTHING, files=NODE_PROJECT, target=target, registry={"acme": table})

        sshd.serve(member, env={"PATH": os.environ["PATH"]})("run", "code", env={"ACME_TOKEN": TOKEN}, expect=0)

    assert "/acme/npm/@acme/three/-/three-1.0.0.tgz" in registry.authorized()
    assert not [file for file in sshd.folder.rglob("*") if file.is_file() and TOKEN.encode() in file.read_bytes()]
