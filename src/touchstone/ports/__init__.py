"""The interfaces between the pipeline and its adapters."""
