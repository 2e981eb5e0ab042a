"""The member's side of fleet search and campaigns."""
