"""One module for each ecosystem. Each has `packages(survey)`, and sees no other ecosystem's names."""
