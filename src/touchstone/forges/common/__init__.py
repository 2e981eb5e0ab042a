"""What the forge adapters share."""
