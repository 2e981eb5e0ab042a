"""What the engine adapters share."""
