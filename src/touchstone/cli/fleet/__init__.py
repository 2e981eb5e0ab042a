"""`touchstone fleet`: one module for each action."""

ACTIONS = {
    "init": "write a first project file, from a folder of checkouts or a forge's organization",
    "add": "add a member to the project file",
    "remove": "take a member out of the project file",
    "status": "show each member's health, last run, next run, pull requests and spend",
    "inbox": "list what waits for a person, most useful first",
    "usage": "show tokens, cost and merge rate",
    "trace": "tell one change's story",
    "doctor": "run doctor in each member",
    "logs": "print members' logs",
    "run": "run a loop now",
    "pause": "stop members or loops from running",
    "unpause": "let them run again",
}
