"""What happens to the fleet, day by day."""

import math
import os
import random
import signal
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

from tests.soak.fleet import AT_ONCE, DAYS_PER_DEFECT, HUB, defect, each
from tests.support.waiting import wait_until

_IDLE_WAKES, _DECIDED_IN_A_DAY, _MERGED = 0.05, 0.5, 0.65
_RUNS_PER_KILL = 6
# From about the start of a run to its end. `tests/support/site` says what a step is.
_KILL_STEPS, _PUSHES = range(15, 50), range(2, 5)
HAPPENINGS = ("merges", "declines", "member kills", "hub kills", "hub outages", "Gitea outages")
_WAKES_PER_TURN = 10
_HAS_TURN = "SELECT member FROM turns UNION SELECT member FROM waiting WHERE offered"


class Month:
    """The seed fixes the faults and the maintainers' choices. The order of wakes that overlap is the machine's."""

    def __init__(self, fleet, days, seed):
        self.fleet, self.days, self.seed = fleet, days, seed
        self.counts, self.problems, self.decisions, self.wakes = dict.fromkeys(HAPPENINGS, 0), [], {}, []
        self.most_open = 0
        self._day, self._slots, self._held_up = 0, 0, set()
        # The hub's faults come in the first half, so that its memory is then that of one process.
        early = self._dice("hub").sample(range(1, days // 2 + 1), k=1 + max(1, days // 14))
        self._faults = dict.fromkeys(early, "hub kills") | {early[0]: "hub outages"}
        free = [day for day in range(1, days) if day not in self._faults]
        self._faults |= dict.fromkeys(self._dice("forge").sample(free, k=max(1, days // 14)), "Gitea outages")

    def live(self, day):
        """The last day has no fault, and on it every member wakes, to finish what it has begun."""
        fleet, fault, self._day = self.fleet, self._faults.get(day) if day < self.days else None, day
        fleet.set_day(day)
        if day and day % DAYS_PER_DEFECT == 0:
            # A loop does not audit again what has not changed.
            each(lambda repository: repository.push(defect(day)), fleet.repositories.values())
        due = [slug for slug, weekday in fleet.weekdays.items() if day == 0 or weekday == day % 7]
        idle = [
            slug
            for slug in fleet.repositories
            if day == self.days or self._dice("idle", day, slug).random() < _IDLE_WAKES
        ]
        woken = list(dict.fromkeys((*due, *sorted(self._held_up), *self._decide(), *idle)))
        may_run, self._held_up = sorted({*due, *self._held_up}), set()
        self._slots += len(due) if day else 0
        if fault:
            self.counts[fault] += 1
            woken = woken or list(fleet.repositories)[:1]
        if fault == "Gitea outages":
            with fleet.gitea.outage():
                self._wake_in_vain(woken)
        elif fault == "hub outages":
            fleet.kill(HUB)
            self._wake_in_vain(woken)
            fleet.start(HUB)
        elif fault == "hub kills":
            self._wake_and_kill_hub(woken)
        else:
            victims = self._victims(may_run) if 0 < day < self.days else []
            each(self._wake_and_kill, victims)
            self._wake_all([slug for slug in woken if slug not in victims])
        self.most_open = max(self.most_open, len(fleet.open_pull_requests()))

    def _dice(self, *subject):
        # A slug holds the fleet's random name, so only its number may count.
        words = (str(word)[-3:] if word in self.fleet.repositories else str(word) for word in subject)
        return random.Random(" ".join((str(self.seed), *words)))

    def _decide(self):
        """The maintainers' day. Gives the members whose pull request has ended."""
        for slug, number in self.fleet.open_pull_requests():
            dice, repository = self._dice("decide", self._day, slug), self.fleet.repositories[slug]
            if dice.random() < _DECIDED_IN_A_DAY:
                merges = dice.random() < _MERGED
                (repository.merge if merges else repository.close)(number)
                self.decisions[slug, number] = "merged" if merges else "closed"
                self.counts["merges" if merges else "declines"] += 1
                yield slug

    def _victims(self, due):
        """A wake may end before its kill, which is then tried on another day."""
        owed = math.ceil(self._slots / _RUNS_PER_KILL) - self.counts["member kills"]
        return self._dice("victims", self._day).sample(due, min(owed, len(due)))

    def _wake(self, slug, **environment):
        code, output = self.fleet.wake(slug, **environment)
        self.wakes.append((self._day, slug, code, output))
        assert code != os.EX_CONFIG, f"{slug}: {output}"
        if "Traceback" in output or "a bug in Touchstone" in output:
            self.problems.append(f"{slug}: a wake crashed on day {self._day}:\n{output}")
        return code

    def _wake_all(self, slugs):
        """Then wakes those whom the hub gives a turn, as their supervisors would some seconds later."""
        waiting, running, turns = list(slugs), {}, Counter()
        with ThreadPoolExecutor(AT_ONCE) as pool:
            while True:
                waiting = waiting or [slug for slug in self._with_turn() if slug not in running.values()]
                while waiting and len(running) < AT_ONCE:
                    turns[slug := waiting.pop(0)] += 1
                    assert turns[slug] <= _WAKES_PER_TURN, f"{slug} never gives up its turn: {self.wakes[-1]}"
                    running[pool.submit(self._wake, slug)] = slug
                if not running:
                    return
                for ended in wait(running, return_when=FIRST_COMPLETED).done:
                    slug = running.pop(ended)
                    if ended.result():
                        self._held_up.add(slug)

    def _with_turn(self):
        return [row["member"] for row in self.fleet.query(HUB, rows=_HAS_TURN)["rows"]]

    def _wake_in_vain(self, slugs):
        # All at once, as they mostly wait.
        each(self._wake, slugs, len(slugs))
        self._held_up.update(slugs)

    def _wake_and_kill(self, slug):
        """The runner dies at a chosen step, and its container with it."""
        dice = self._dice("kill", self._day, slug)
        moment = dice.choice(
            ({"TEST_KILL_AT": dice.choice(_KILL_STEPS)}, {"TEST_KILL_AFTER_PUSH": dice.choice(_PUSHES)})
        )
        if self._wake(slug, TEST_STEPS="/dev/stderr", **moment) == 128 + signal.SIGKILL:
            self.counts["member kills"] += 1
            self.fleet.kill(slug)
            self.fleet.start(slug)
        self._held_up.add(slug)

    def _wake_and_kill_hub(self, slugs):
        """It dies while a run has its turn, if any run gets one today."""
        with ThreadPoolExecutor(1) as pool:
            wakes = pool.submit(each, self._wake, slugs)
            wait_until(lambda: wakes.done() or self.fleet.query(HUB, turns="SELECT 1 FROM turns")["turns"])
            self.fleet.kill(HUB)
            self.fleet.start(HUB)
            wakes.result()
        self._wake_all([])
        self._held_up.update(slugs)
