"""The prepare stage: installs the dependencies that the gates need."""
