-- Messages as they arrived. A handled one keeps only its key, so that a repeat is recognised.
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    body BLOB,
    begun INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX inbox_waiting ON inbox (id) WHERE body IS NOT NULL;

CREATE TABLE conversations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    engine TEXT NOT NULL,
    project TEXT NOT NULL,
    branch TEXT,
    directory TEXT NOT NULL,
    token TEXT,
    fork_at TEXT,
    scope TEXT,
    used INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX conversations_token ON conversations (token);
CREATE INDEX conversations_scope ON conversations (scope, used);
CREATE INDEX conversations_used ON conversations (used);

CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    request BLOB NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued',
    created_at REAL NOT NULL,
    started_at REAL,
    ended_at REAL,
    answer TEXT NOT NULL DEFAULT '',
    error TEXT NOT NULL DEFAULT '',
    mark TEXT NOT NULL DEFAULT '',
    message INTEGER,
    run TEXT,
    run_offset INTEGER NOT NULL DEFAULT 0 -- where in its agent's output the turn ended
);
CREATE INDEX turns_conversation ON turns (conversation, id);
CREATE INDEX turns_unfinished ON turns (id) WHERE ended_at IS NULL;
CREATE INDEX turns_run ON turns (run);

-- Each of longrein's messages as it should look, and what must still be done to get it there.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    chat INTEGER NOT NULL,
    place BLOB NOT NULL,
    body BLOB NOT NULL,
    key INTEGER NOT NULL,
    reply_to INTEGER,
    conversation INTEGER,
    turn INTEGER,
    urgent INTEGER NOT NULL,
    todo TEXT DEFAULT 'show', -- show, delete or nothing
    version INTEGER NOT NULL DEFAULT 0,
    message_id INTEGER
);
CREATE INDEX outbox_todo ON outbox (id) WHERE todo IS NOT NULL;
CREATE INDEX outbox_shown ON outbox (chat, message_id);
CREATE INDEX outbox_replies ON outbox (chat, reply_to);

CREATE TABLE memory (
    space TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (space, key)
) WITHOUT ROWID;
