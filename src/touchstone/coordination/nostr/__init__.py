"""Advisory locks on Nostr relays, in the format of TORCH. `locks.py` has the protocol."""
