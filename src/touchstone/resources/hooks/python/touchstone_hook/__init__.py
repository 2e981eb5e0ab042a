"""Has pytest and unittest write reports."""

import os

# Read at the start of the process, as a script may change them before it starts its runner.
REPORTS = os.environ.get("TOUCHSTONE_REPORTS", "")
SELECTION = os.environ.get("TOUCHSTONE_SELECTION", "")
FOLDER = os.path.dirname(os.path.dirname(__file__))
