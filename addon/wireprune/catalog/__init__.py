"""What varies by provider, model and agent. The facts are rows in the TOML files; the modules check and look up."""
