"""Takes a loop's work from the issues that a maintainer has labelled."""
