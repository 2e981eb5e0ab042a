"""The adapters for the places where pull requests are opened, one folder each."""
