"""A stand-in for GitLab that acts on quick actions and closing patterns."""
