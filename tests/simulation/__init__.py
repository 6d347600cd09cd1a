"""Seeded stories, played through the real product and judged by an oracle. See docs/testing.md.

Playing: `story` turns a seed into moves, `moves` plays them in a `world`, and `script` is what models and users say.
`process` is wireprune, and `machine` its clock and disk. `running` shrinks a story, and `telling` prints it.

Judging: `oracle` gets each `request` as it departs (is sent) and lands (has ended), and yields `findings`. The checks
are in `histories`, `arrivals`, `fallbacks`, `translated` and `broken`. What they may excuse is known to `memory`,
`guesses`, `flaws` and `lookalikes`. A function named `why_...` returns an excuse in words, or None.
"""
