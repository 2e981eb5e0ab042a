"""The repository map: what each file defines and depends on, and the guide and the answers made from that."""
