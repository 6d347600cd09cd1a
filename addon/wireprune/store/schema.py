"""The session map's tables. A change to them is a new step in MIGRATIONS; released steps never change."""

APPLICATION_ID = 0x57505255

_VERSION_1 = """
CREATE TABLE conversations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,  -- the agent's id for it, or a minted one
    minted INTEGER NOT NULL,
    family INTEGER NOT NULL,  -- conversations that share turns, as forks do, expire together
    used REAL NOT NULL
);
CREATE INDEX conversations_by_family ON conversations (family);

CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL,
    parent INTEGER,
    author TEXT,  -- NULL: unrecorded, and no model has answered it verbatim
    origin INTEGER NOT NULL,
    session INTEGER NOT NULL,
    cue INTEGER NOT NULL,
    context INTEGER NOT NULL,
    print BLOB NOT NULL,
    keys TEXT NOT NULL  -- its rows in `keys`, which saves that table a second index
);
CREATE INDEX turns_by_parent ON turns (parent);
CREATE INDEX turns_by_conversation ON turns (conversation);

CREATE TABLE keys (key INTEGER NOT NULL, turn INTEGER NOT NULL, PRIMARY KEY (key, turn)) WITHOUT ROWID;

CREATE TABLE decisions (
    turn INTEGER NOT NULL,
    target TEXT NOT NULL,
    format TEXT,
    cuts TEXT NOT NULL,
    flags INTEGER NOT NULL,
    PRIMARY KEY (turn, target)
) WITHOUT ROWID;

-- A checksum of each entry of the request that a turn answered, as given and as sent.
CREATE TABLE traces (turn INTEGER PRIMARY KEY, given BLOB NOT NULL, sent BLOB NOT NULL);

CREATE TABLE requests (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL,
    time REAL NOT NULL,
    target TEXT NOT NULL,
    status INTEGER NOT NULL,
    switched INTEGER NOT NULL,
    bytes_given INTEGER NOT NULL,
    bytes_sent INTEGER NOT NULL,
    foreign_turns INTEGER NOT NULL,
    calls_removed INTEGER NOT NULL,
    results_whole INTEGER NOT NULL,
    results_trimmed INTEGER NOT NULL,
    results_dropped INTEGER NOT NULL,
    input INTEGER,
    cache_read INTEGER,
    cache_write INTEGER,
    output INTEGER,
    cache_write_1h INTEGER,
    moved_by TEXT,
    moved_at INTEGER
);
CREATE INDEX requests_by_conversation ON requests (conversation);

CREATE TABLE recalled (
    file TEXT NOT NULL,
    conversation INTEGER NOT NULL,
    PRIMARY KEY (file, conversation)
) WITHOUT ROWID;

-- Goes up when a stored decision is replaced or deleted, so that every process drops what it remembers.
CREATE TABLE epoch (value INTEGER NOT NULL);
INSERT INTO epoch VALUES (0)
"""

_VERSION_2 = """
ALTER TABLE requests ADD COLUMN side_usage TEXT;
ALTER TABLE requests ADD COLUMN handoff_style TEXT;
ALTER TABLE requests ADD COLUMN handoff_place INTEGER;
ALTER TABLE requests ADD COLUMN handoff_deeds TEXT;
CREATE TABLE shifts (
    conversation INTEGER NOT NULL,
    dry INTEGER NOT NULL,
    thread TEXT NOT NULL,
    number INTEGER NOT NULL,
    source TEXT NOT NULL,
    target TEXT NOT NULL,
    name TEXT NOT NULL,
    cause TEXT NOT NULL,
    rule TEXT NOT NULL,
    time REAL NOT NULL,
    adaptation TEXT NOT NULL,
    state TEXT NOT NULL,
    size INTEGER NOT NULL,
    pays_after INTEGER,
    PRIMARY KEY (conversation, dry, thread, number)
) WITHOUT ROWID;
CREATE TABLE threads (
    conversation INTEGER NOT NULL,
    dry INTEGER NOT NULL,
    thread TEXT NOT NULL,
    asked TEXT NOT NULL,
    prompt INTEGER NOT NULL,
    prompts INTEGER NOT NULL,
    paused INTEGER NOT NULL,
    PRIMARY KEY (conversation, dry, thread)
) WITHOUT ROWID;
CREATE TABLE cooldowns (author TEXT PRIMARY KEY, until REAL NOT NULL, cause TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE away (since REAL PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE unreadable (
    digest INTEGER NOT NULL,  -- of ciphertext on the user's side that this target refused
    target TEXT NOT NULL,
    conversation INTEGER NOT NULL,
    PRIMARY KEY (digest, target, conversation)
) WITHOUT ROWID;
CREATE TABLE branch_decisions (
    turn INTEGER NOT NULL,  -- a reply; in the histories that hold it, these outrank `decisions`
    earlier INTEGER NOT NULL,
    target TEXT NOT NULL,
    format TEXT,
    cuts TEXT NOT NULL,
    flags INTEGER NOT NULL,
    PRIMARY KEY (turn, earlier)
) WITHOUT ROWID;
ALTER TABLE requests ADD COLUMN cure TEXT;
ALTER TABLE requests ADD COLUMN holds_turns INTEGER NOT NULL DEFAULT 1;
ALTER TABLE turns ADD COLUMN epoch INTEGER NOT NULL DEFAULT 0;
ALTER TABLE epoch ADD COLUMN of_all INTEGER NOT NULL DEFAULT 0;
ALTER TABLE traces ADD COLUMN version INTEGER NOT NULL DEFAULT 1
"""

# Version 2 stored a repair as ordinary pins, with no word of whether its error was known. So wherever a target had
# a repair, the pins that only a repair makes are marked as guessed. `unbind_thinking` alone always had a known error.
# The flags are those of rows.py: 2 unsigned, 4 even when off, 8 compaction lost, 64 and 128 other rules and style.
_VERSION_3 = """
ALTER TABLE turns ADD COLUMN under_guess INTEGER NOT NULL DEFAULT 0;
ALTER TABLE turns ADD COLUMN led_to_guess INTEGER NOT NULL DEFAULT 0;
ALTER TABLE turns ADD COLUMN drops_reasoning INTEGER NOT NULL DEFAULT 0;
CREATE TABLE guesses (
    turn INTEGER PRIMARY KEY,  -- a reply that was written under a guess
    requests INTEGER NOT NULL,
    next_test INTEGER NOT NULL,
    time REAL NOT NULL,
    unreadable TEXT NOT NULL,
    flaws TEXT NOT NULL
);
CREATE TABLE flaws (
    conversation INTEGER NOT NULL,  -- the repair holds in its whole family
    target TEXT NOT NULL,
    digest INTEGER NOT NULL,  -- the key of a flaw that this target refused
    PRIMARY KEY (conversation, target, digest)
) WITHOUT ROWID;
CREATE TABLE guessed_decisions (
    turn INTEGER NOT NULL,  -- a reply in `guesses`. While its guess holds, these outrank `decisions`
    earlier INTEGER NOT NULL,
    format TEXT,
    cuts TEXT NOT NULL,
    flags INTEGER NOT NULL,
    PRIMARY KEY (turn, earlier)
) WITHOUT ROWID;
CREATE TABLE refusals (
    conversation INTEGER NOT NULL,  -- one that `host` refused on policy
    host TEXT NOT NULL,
    prompt INTEGER NOT NULL,
    PRIMARY KEY (conversation, host, prompt)
) WITHOUT ROWID;
CREATE TABLE fits (
    target TEXT NOT NULL,  -- an author and its port
    number INTEGER NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    arguments TEXT NOT NULL,
    PRIMARY KEY (target, number)
) WITHOUT ROWID;
CREATE TABLE imitators (model TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE imitations (
    conversation INTEGER NOT NULL,  -- one in which a model of `imitators` imitated narration
    model TEXT NOT NULL,
    PRIMARY KEY (conversation, model)
) WITHOUT ROWID;
CREATE TABLE salt (value BLOB PRIMARY KEY);
INSERT INTO salt VALUES (randomblob(16));
ALTER TABLE cooldowns RENAME TO old_cooldowns;
CREATE TABLE cooldowns (
    author TEXT NOT NULL,
    account TEXT NOT NULL,  -- a salted digest. It is empty in a row from version 2, which holds for every account
    until REAL NOT NULL,  -- by the wall clock, which counts only once the machine has restarted
    cause TEXT NOT NULL,
    length REAL NOT NULL,
    boot TEXT NOT NULL,
    uptime REAL NOT NULL,  -- when it began
    PRIMARY KEY (author, account)
) WITHOUT ROWID;
INSERT INTO cooldowns SELECT author, '', until, cause, 86400, '', 0 FROM old_cooldowns;
DROP TABLE old_cooldowns;
ALTER TABLE shifts ADD COLUMN account TEXT NOT NULL DEFAULT '';
CREATE TABLE failures (
    conversation INTEGER NOT NULL,
    thread TEXT NOT NULL,
    time REAL NOT NULL,
    targets TEXT NOT NULL,
    PRIMARY KEY (conversation, thread)
) WITHOUT ROWID;
CREATE TABLE orders (
    conversation INTEGER PRIMARY KEY,
    target TEXT NOT NULL,
    obstacle TEXT NOT NULL DEFAULT ''
) WITHOUT ROWID;
CREATE TABLE sealed (
    digest BLOB PRIMARY KEY,  -- of the id from which the key is derived
    turn INTEGER NOT NULL,
    box BLOB NOT NULL  -- a translated reply as its author wrote it, under AES-GCM
);
CREATE INDEX sealed_by_turn ON sealed (turn);
ALTER TABLE decisions ADD COLUMN is_old_guess INTEGER NOT NULL DEFAULT 0;
ALTER TABLE unreadable ADD COLUMN is_old_guess INTEGER NOT NULL DEFAULT 0;
UPDATE unreadable SET is_old_guess = 1;
UPDATE decisions SET is_old_guess = 1 WHERE (turn, target) IN (
    SELECT pin.turn, pin.target
    FROM (
        SELECT family, target, max(cure LIKE '%as_sent%') AS unpruned
        FROM requests JOIN conversations ON conversations.id = conversation
        WHERE cure != 'unbind_thinking' GROUP BY family, target
    ) AS repaired
    CROSS JOIN conversations USING (family)
    CROSS JOIN turns ON turns.conversation = conversations.id
    CROSS JOIN decisions AS pin ON pin.turn = turns.id AND pin.target = repaired.target
    WHERE iif(
        format IS NULL,
        flags & 6 = 2 OR (unpruned AND flags = 0 AND author != pin.target),
        flags & 200 OR json_extract(format, '$.media') = 0 OR author IS NULL OR author = pin.target
    )
)
"""

MIGRATIONS = (_VERSION_1, _VERSION_2, _VERSION_3)
VERSION = len(MIGRATIONS)
