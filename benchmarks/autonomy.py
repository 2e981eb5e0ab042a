"""Simulates loops with a known acceptance rate, and prints how often and how soon each reaches `merge`."""

import random
from statistics import median

from touchstone.core.autonomy.decide import Ladder, Terms, Verdict

RATES = (0.60, 0.70, 0.80, 0.90, 0.95)
LOOPS, VERDICTS = 1000, 2000


def verdicts_to_merge(rate: float, loops: int, verdicts: int) -> list[int]:
    """For each loop that gets there from shadow, how many verdicts that took."""
    chance, taken = random.Random(21), []
    for _ in range(loops):
        ladder = Ladder(Terms("author", "shadow", "merge"))
        for number in range(1, verdicts + 1):
            ladder.take(Verdict(str(number), "author", chance.random() < rate))
            if ladder.level == "merge":
                taken.append(number)
                break
    return taken


if __name__ == "__main__":
    for rate in RATES:
        taken = verdicts_to_merge(rate, LOOPS, VERDICTS)
        soon = f"; median {median(taken):.0f} verdicts, most {max(taken)}" if taken else ""
        print(f"{rate:.0%}: {len(taken)} of {LOOPS} reach merge within {VERDICTS} verdicts{soon}", flush=True)
