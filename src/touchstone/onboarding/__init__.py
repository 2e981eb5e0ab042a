"""From a checkout to its first configuration."""
