"""From one project file to its members' files."""
