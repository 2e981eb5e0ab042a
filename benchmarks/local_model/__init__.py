"""One audit by a real, very small model."""
