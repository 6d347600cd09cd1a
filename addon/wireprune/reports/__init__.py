"""What `demo`, `stats` and `replay` show. The proxy never imports this package."""
