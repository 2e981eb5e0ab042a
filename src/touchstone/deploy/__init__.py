"""Ways to run `run-due` on a schedule: Docker Compose, Kubernetes, systemd, launchd and GitHub Actions."""
