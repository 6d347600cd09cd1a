"""Seeded stories of agents, faults and providers, played through the real hooks and judged after every request."""
