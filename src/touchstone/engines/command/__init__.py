"""Any program as the engine."""
