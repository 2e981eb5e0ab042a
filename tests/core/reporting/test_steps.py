"""A next step can be typed as it is shown."""

import re
import shlex
from argparse import ArgumentParser

import pytest

from touchstone.cli.fleet import token
from touchstone.core.reporting.steps import OnActions, OnHost, next_step


@pytest.mark.parametrize("runner", [OnHost(), OnActions()])
def test_the_step_to_join_a_hub_asks_for_a_members_token(runner):
    (arguments,) = re.findall(r"`touchstone fleet token([^`]*)`", next_step("hub-denied", None, None, runner))
    token.configure(parser := ArgumentParser())

    assert parser.parse_args(shlex.split(arguments)).member
