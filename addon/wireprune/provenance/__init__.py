"""Who wrote each turn: learnt from replies, kept in the session map, and recognised in later histories."""
