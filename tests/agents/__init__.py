"""Real coding agents, with real tool runs, against the provider double. Start these tests with run.sh."""
