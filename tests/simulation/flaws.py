"""The flaws that ordinary stories hold: empty results, and call ids that are odd or used twice.

By docs/reference/repairs.md the repair of a new one is no guess, whatever the error said, since it loses nothing.
"""

import re

_ID_KEYS = ("id", "call_id", "tool_call_id", "tool_use_id", "toolUseId")
_PLAIN_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")


def is_same_but_for_flaws(before, after, raw, key=None):
    """Compares two JSON values. `raw` is the body that `before` is from."""
    if isinstance(before, dict) and isinstance(after, dict):
        return list(before) == list(after) and all(is_same_but_for_flaws(before[k], after[k], raw, k) for k in before)
    if isinstance(before, list) and isinstance(after, list):
        pairs = zip(before, after, strict=False)
        return len(before) == len(after) and all(is_same_but_for_flaws(a, b, raw) for a, b in pairs)
    if before == after or (before, after) == ("", "(no output)"):
        return True
    return key in _ID_KEYS and isinstance(before, str) and _is_flawed_id(before, raw)


def _is_flawed_id(id_, raw):
    return not _PLAIN_ID.fullmatch(id_) or raw.count(f'"{id_}"'.encode()) > 2  # its call and its result


def ends_on_flaw_repair(tries, latest):
    """Whether the last attempt at a model is a refused one with only new flaws repaired.

    `latest` is that model's latest answer in the history. To repair a flaw that it has answered is a guess.
    """
    *earlier, last = tries
    taken = [block.wire for block in latest.by.blocks] if latest else []
    for each in earlier:
        before, after = each.entry.body, last.entry.body
        if each.entry.refusal and before != after and is_same_but_for_flaws(before, after, each.entry.raw):
            pairs = zip(each.blocks, last.blocks, strict=False)
            return not any(old.wire != new.wire and old.wire in taken for old, new in pairs)
    return False
