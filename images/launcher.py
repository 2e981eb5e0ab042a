#!/opt/touchstone/bin/python -P
"""The image's `touchstone` command."""

from touchstone.cli.main import main

raise SystemExit(main())
