"""The hub: the fleet's limits, its queue, its members' reports, its dashboard and its notifications."""
