"""Runs `run-due` for one repository from the user's own service manager: systemd or launchd."""
