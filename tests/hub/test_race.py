"""Thirty members race for a budget and a queue, while they and the hub are killed."""

import json
import random
import threading
import time
from collections import defaultdict
from itertools import count

from tests.support.agents.scripted_model import ScriptedModel
from tests.support.forges.local_forge import LocalHost
from tests.support.member import FILES, FINDING, FIX, Member

MEMBERS, DOLLARS, PLACES, RUNS = 30, 30, 3, 2
KILLS = ("member", "member", "hub", "member", "volume", "member", "hub", "member")
# Every reply costs a dollar.
BUDGET = {"audit": 3, "review": 2, "prices": {"input": 1000, "output": 0, "cached": 0}}


class Requests(list):
    """Lets the thread that serves a request find it."""

    own = threading.local()

    def append(self, request):
        self.own.request = request
        super().append(request)


class Model(ScriptedModel):
    """Fixes and approves, in any number of conversations at once. Each process has a key of its own."""

    def __init__(self):
        super().__init__([])
        self.requests, self.replies = Requests(), []

    def next_step(self):
        request = self.requests.own.request
        body = json.dumps(request["body"])
        self.replies.append((request["headers"]["authorization"], time.monotonic()))
        if '"verdict"' in json.dumps(request["body"]["text"]):
            step = {"final": {"verdict": "approve", "reason": "It adds."}}
        else:
            step = {"final": FINDING} if "_call_output" in body else {"shell": FIX}
        return step | {"usage": [1000, 0, 0]}, len(self.replies)

    def most_at_once(self):
        times = defaultdict(list)
        for process, moment in self.replies:
            times[process].append(moment)
        return max(sum(each[0] <= moment <= each[-1] for each in times.values()) for _, moment in self.replies)


class Race:
    def __init__(self, hub, members):
        self.hub, self.members, self.running = hub, members, {}
        self.due, self.merged, self._numbers = set(members), set(), count()

    def step(self):
        """Does what each member's supervisor would. Says whether anything is left to do."""
        for member, process in list(self.running.items()):
            if process.poll() is not None:
                output = "".join(self.running.pop(member).communicate())
                assert "Traceback" not in output, output
                # At its next interval it would come back, and be in the queue.
                if process.returncode < 0 or "does not answer" in output or "reserved by a call" in output:
                    self.due.add(member)
        idle = [member for member in self.members if member not in self.running]
        for member in [each for each in idle if each in self.due or self.hub.wants_awake(each.repository.slug)]:
            self.due.discard(member)
            self.running[member] = member.start("run-due", env={"MODEL_KEY": f"made-up-key-{next(self._numbers)}"})
        assert len(self.opened()) <= PLACES
        return bool(self.running)

    def opened(self):
        proposed = [member for member in self.members if any(member.repository.proposals.glob("*.json"))]
        return [member for member in proposed if member not in self.merged]

    def merge_one(self):
        member = self.opened()[0]
        member.repository.merge(1)
        self.merged.add(member)
        self.due.add(member)

    def kill(self, what, chance):
        if what != "member":
            self.hub.kill(with_its_volume=what == "volume")
            self.hub.start()
            return
        working = {each["member"] for each in self.hub.use()["running"]}
        victims = [process for member, process in self.running.items() if member.repository.slug in working]
        time.sleep(chance.random())
        chance.choice(victims or list(self.running.values())).kill()


def test_no_limit_is_passed_and_no_place_is_lost(hub, touchstone, tmp_path):
    chance, kills, members = random.Random(17), list(KILLS), []
    with Model() as model:
        for number in range(MEMBERS):
            repository = LocalHost().create(tmp_path / f"app{number}", FILES)
            member = Member(touchstone, repository, tmp_path / f"state{number}")
            members.append(member.configure(forge={"slug": repository.slug}).use_model("codex", model, budget=BUDGET))
        slugs = [member.repository.slug for member in members]
        hub.start(slugs, monthly_usd=DOLLARS, max_open_pull_requests=PLACES, max_parallel_runs=RUNS)
        race, next_kill, deadline = Race(hub, list(map(hub.join, members))), 1, time.monotonic() + 900
        try:
            while (is_busy := race.step()) or race.opened():
                assert time.monotonic() < deadline, hub.use()
                if not is_busy:
                    race.merge_one()
                elif kills and len(model.replies) >= next_kill:
                    race.kill(kills.pop(0), chance)
                    next_kill += 2
                time.sleep(0.2)
        finally:
            for process in race.running.values():
                process.kill()
                process.communicate()

    use = hub.use()
    booked = sum(member.query("SELECT total(coalesce(booked_usd, cost_usd)) FROM usage")[0][0] for member in members)
    assert not kills and len(race.merged) > PLACES and model.most_at_once() <= RUNS
    assert len(model.replies) <= DOLLARS + 1, "only the last reply may pass the limit"
    assert DOLLARS <= use["spent_usd"] == booked, "the budget was used up, and the hub agrees with the ledgers"
    assert (use["running"], use["open_pull_requests"]) == ([], 0)
