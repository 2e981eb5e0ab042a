"""What a fleet's files say about a local model. Nothing here connects to an address that they name."""

from tests.deploy.kubernetes.test_kubernetes import allows, objects, render


def local(url):
    return f'overrides.engine = {{ local_url = "{url}", model = "small" }}\n'


def test_compose_asks_for_no_key_and_names_the_host(operator):
    operator.declare({"acme/app": "app"}, local("http://host.docker.internal:8080"))

    said = operator.sync()

    assert operator.rendered()["services"]["acme-app"]["extra_hosts"] == ["host.docker.internal:host-gateway"]
    secrets = [file.read_text() for file in operator.folder.rglob("acme-app.env")]
    assert secrets and "API_KEY" not in "".join([said.stdout, said.stderr, *secrets])


def test_a_pod_may_reach_the_server_and_is_given_no_key(operator):
    operator.declare({"acme/app": "app"}, local("http://10.1.2.3:8080"))

    rendering = render(operator)

    _, policy = objects(operator, "NetworkPolicy")
    assert allows(policy, "10.1.2.3", 8080) and not allows(policy, "10.1.2.4", 8080)
    assert "API_KEY" not in str(rendering.preparation_steps)
