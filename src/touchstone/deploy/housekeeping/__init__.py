"""What Touchstone leaves on a host and a forge: showing it, pruning it and removing it."""
