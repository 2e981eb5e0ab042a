"""GitLab, hosted and self-managed."""
