import pytest

from tests.support.agents import scripted_model
from tests.support.agents.scripted_model import ScriptedModel
from touchstone.doctor.checks.engines import try_key
from touchstone.engines.broker.apis import Anthropic
from touchstone.engines.broker.endpoint import Endpoint


@pytest.mark.parametrize(
    ("status", "error", "verdict"),
    [
        (400, {"message": "Your credit balance is too low"}, "has no credit"),
        (429, {"code": "insufficient_quota"}, "has no credit"),
        (400, {"message": "This organization has been disabled."}, "refuses the key in MODEL_KEY"),
        (400, {"message": "model: Field required"}, "accepts"),
        (429, {"type": "rate_limit_error"}, "no verdict"),
    ],
)
def test_an_account_is_judged_by_what_the_refusal_says(status, error, verdict):
    class Refusing(scripted_model.Handler):
        def do_POST(self):
            self.record()
            self.fail({"status": status, "error": error})

    with ScriptedModel([]) as model:
        model.RequestHandlerClass = Refusing
        result = try_key("key", Endpoint(Anthropic(), f"{model.url}/v1", "MODEL_KEY", "made-up-model-key"))
    assert verdict in result.summary
