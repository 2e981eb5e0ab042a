"""What a wake does: it runs the jobs that are due, and looks after open pull requests."""
