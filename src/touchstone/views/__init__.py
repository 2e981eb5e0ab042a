"""What the reports of one repository or many add up to. Nothing here does I/O."""
