"""The session map. All SQL is here."""
