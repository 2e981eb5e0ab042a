"""Wakes one repository from the user's own service manager: systemd or launchd."""
