"""What each shift target has taught about the requests that it takes. It holds for every conversation."""

import orjson

from wireprune.model.fits import Fit, LearntFits
from wireprune.store.database import Database


def read(database: Database, target: str) -> tuple[Fit, ...]:
    found = database.rows("SELECT action, subject, arguments FROM fits WHERE target = ? ORDER BY number", (target,))
    return tuple(Fit(action, subject, tuple(orjson.loads(values))) for action, subject, values in found)


def write(database: Database, learnt: LearntFits) -> None:
    """Adds to what is there, since another request may have learnt something else meanwhile."""
    kept = [fit for fit in read(database, learnt.target) if fit not in learnt.fits]
    database.run_each(
        "INSERT OR REPLACE INTO fits (target, number, action, subject, arguments) VALUES (?, ?, ?, ?, ?)",
        [
            (learnt.target, number, fit.action, fit.subject, orjson.dumps(fit.values).decode())
            for number, fit in enumerate(dict.fromkeys((*kept, *learnt.fits)))
        ],
    )
