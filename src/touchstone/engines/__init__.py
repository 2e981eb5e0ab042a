"""The agents, and the broker that holds their key."""
