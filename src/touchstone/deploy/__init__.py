"""What wakes `run-due`, and where."""
