"""`touchstone actions`: one module for each action."""

ACTIONS = {
    "init": "write the repository's workflow, or check that it is current",
    "setup": "create the GitHub App that publishes, and store the workflow's secrets",
}
