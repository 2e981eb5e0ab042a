"""How much a loop may do without a person, decided from what people made of its changes."""
