import time


def wait_until(condition, explain=str, seconds=240):
    """The condition's first true value. The deadline only ends a test that has already failed."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited in vain\n{explain()}"
        time.sleep(pause := min(1.5 * pause, 0.25))
    return value
