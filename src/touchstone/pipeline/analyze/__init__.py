"""The analyze stage: engines make a change and review it."""
