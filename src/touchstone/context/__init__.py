"""What an agent is told besides its brief."""
