"""The tables. Migrations are append-only: a released one is never edited."""

from sqlite_utils import Database, Migrations

APPLICATION_ID = int.from_bytes(b"SAGt")
migrations = Migrations("sag-tui")

_FIRST_TABLES = """
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT UNIQUE,
    created_at TEXT NOT NULL,       -- UTC
    status TEXT NOT NULL,           -- running, finished, interrupted or failed
    settings TEXT NOT NULL,         -- JSON
    provenance TEXT NOT NULL,       -- JSON: package versions and model revisions
    tasks TEXT NOT NULL,            -- JSON: the ordered list of [id, type]
    fork_run INTEGER REFERENCES runs, -- with the next two, where a fork branched off
    fork_episode INTEGER,
    fork_step INTEGER
);
CREATE TABLE episodes (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    episode INTEGER NOT NULL,       -- from 0, in the order of the run's tasks
    task TEXT NOT NULL,
    task_type TEXT NOT NULL,
    goal TEXT NOT NULL,
    adapter_version INTEGER NOT NULL, -- how many updates came before it
    ending TEXT,                    -- success, failure, step_limit, interrupted, error, or null while in play
    error TEXT,
    steps INTEGER NOT NULL DEFAULT 0, -- like the other totals, committed with each step
    critic_calls INTEGER NOT NULL DEFAULT 0,
    tokens INTEGER NOT NULL DEFAULT 0,
    computed_tokens INTEGER NOT NULL DEFAULT 0,
    seconds REAL NOT NULL DEFAULT 0, -- model time
    gate_score_sum REAL,
    steered INTEGER NOT NULL DEFAULT 0, -- 1 if a person overrode any step
    last_observation TEXT NOT NULL, -- JSON: what followed the last step
    PRIMARY KEY (run, episode)
);
CREATE TABLE prompts (              -- a prompt is the chain of fragments that ends at its row
    id TEXT PRIMARY KEY,            -- a hash of the fragment and its parent
    parent TEXT REFERENCES prompts,
    text TEXT NOT NULL,
    token_ids TEXT NOT NULL         -- JSON
);
CREATE TABLE steps (
    run INTEGER NOT NULL,
    episode INTEGER NOT NULL,
    step INTEGER NOT NULL,
    entropy REAL,
    margin REAL,                    -- null when infinite
    gate_score REAL,
    gate_open INTEGER,
    gate_rule TEXT,                 -- null for a method with no gate
    tau REAL,                       -- in force, after any override
    delta REAL,
    gate_lucky INTEGER,             -- the random rule's draw
    gate_cooling INTEGER,           -- 1 if a limit on calls, such as --cooldown, kept it shut
    gate_forced INTEGER,            -- a person's decision, or null
    proposed_tau REAL,              -- the run's own thresholds
    proposed_delta REAL,
    actor_action TEXT NOT NULL,     -- the actor's top action, or another method's choice
    proposed_action TEXT NOT NULL,  -- what was about to run before a person could change it
    action TEXT NOT NULL,           -- what ran
    chosen_by TEXT NOT NULL,        -- actor, critic or human
    steered INTEGER NOT NULL,
    expert_action TEXT,             -- the expert's advice, which the agent never sees
    reward REAL NOT NULL,           -- after the action, like done and success
    done INTEGER NOT NULL,
    success INTEGER NOT NULL,
    prompt TEXT REFERENCES prompts,
    dropped_turns INTEGER NOT NULL, -- earlier steps that the prompt no longer holds
    thought TEXT,
    observation TEXT NOT NULL,      -- before the action
    world TEXT NOT NULL,            -- JSON
    PRIMARY KEY (run, episode, step),
    FOREIGN KEY (run, episode) REFERENCES episodes ON DELETE CASCADE
);
CREATE INDEX steps_by_ambiguity ON steps (run, entropy, margin, gate_open);
CREATE TABLE action_scores (        -- every admissible action, with nulls where the method scores nothing
    run INTEGER NOT NULL,
    episode INTEGER NOT NULL,
    step INTEGER NOT NULL,
    position INTEGER NOT NULL,      -- in the environment's order
    action TEXT NOT NULL,
    logprob REAL,
    score REAL,                     -- logprob, or its mean over the tokens under --length-norm
    prob REAL,
    tokens TEXT,                    -- JSON: a list of [id, text, logprob]
    PRIMARY KEY (run, episode, step, position),
    FOREIGN KEY (run, episode, step) REFERENCES steps ON DELETE CASCADE
) WITHOUT ROWID;
CREATE TABLE critiques (
    run INTEGER NOT NULL,
    episode INTEGER NOT NULL,
    step INTEGER NOT NULL,
    position INTEGER NOT NULL,      -- above 0 when a person asked again
    action TEXT,                    -- null when the reply named no admissible action
    rationale TEXT NOT NULL,
    answer TEXT,                    -- the text that was parsed
    simulated INTEGER NOT NULL,
    hint TEXT,
    prompt TEXT REFERENCES prompts,
    PRIMARY KEY (run, episode, step, position),
    FOREIGN KEY (run, episode, step) REFERENCES steps ON DELETE CASCADE
);
CREATE TABLE calls (                -- what each model call cost
    run INTEGER NOT NULL,
    episode INTEGER NOT NULL,
    step INTEGER NOT NULL,
    position INTEGER NOT NULL,
    role TEXT NOT NULL,             -- actor or critic
    prompt_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    scored_tokens INTEGER NOT NULL, -- of all the candidate actions
    computed_tokens INTEGER NOT NULL,
    seconds REAL NOT NULL,
    PRIMARY KEY (run, episode, step, position),
    FOREIGN KEY (run, episode, step) REFERENCES steps ON DELETE CASCADE
) WITHOUT ROWID;
CREATE TABLE updates (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    version INTEGER NOT NULL,       -- from 1
    after_episode INTEGER NOT NULL,
    episodes INTEGER NOT NULL,      -- successes in the buffer
    pairs INTEGER NOT NULL,
    losses TEXT NOT NULL,           -- JSON: one for each optimiser step
    training_tokens INTEGER NOT NULL,
    seconds REAL NOT NULL,
    PRIMARY KEY (run, version)
);
CREATE TABLE adapters (
    run INTEGER NOT NULL,
    version INTEGER NOT NULL,
    config TEXT NOT NULL,           -- adapter_config.json
    weights BLOB NOT NULL,          -- adapter_model.safetensors
    optimiser BLOB,                 -- for the latest version only
    PRIMARY KEY (run, version),
    FOREIGN KEY (run, version) REFERENCES updates ON DELETE CASCADE
)
"""


@migrations()
def m001_first_tables(db: Database) -> None:
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    # One statement at a time, because `executescript` would commit the migration's transaction.
    for statement in _FIRST_TABLES.split(";\n"):
        db.execute(statement)


@migrations()
def m002_hosted_critic(db: Database) -> None:
    # why a hosted call failed
    db.execute("ALTER TABLE critiques ADD COLUMN error TEXT")
    # 1 if the server gave no token counts
    db.execute("ALTER TABLE calls ADD COLUMN estimated INTEGER NOT NULL DEFAULT 0")


@migrations()
def m003_starting_adapters(db: Database) -> None:
    db.execute("""CREATE TABLE starting_adapters (    -- what --adapter gave, stored once for all runs
    id TEXT PRIMARY KEY,            -- a hash of the other two
    config TEXT NOT NULL,
    weights BLOB NOT NULL
)""")
    # what --adapter gave, or null
    db.execute("ALTER TABLE runs ADD COLUMN starting_adapter TEXT REFERENCES starting_adapters")
    # 1 if the loss stopped being finite, so that this version has the weights of the one before
    db.execute("ALTER TABLE updates ADD COLUMN diverged INTEGER NOT NULL DEFAULT 0")


_METHODS = """
-- from 0
ALTER TABLE steps ADD COLUMN attempt INTEGER NOT NULL DEFAULT 0;
-- the environment's answer, where that ended a failed attempt and another followed
ALTER TABLE steps ADD COLUMN closing TEXT;
-- 1 if the method ended the attempt here
ALTER TABLE steps ADD COLUMN gives_up INTEGER NOT NULL DEFAULT 0;
-- 1 if the action was not admissible
ALTER TABLE steps ADD COLUMN invalid INTEGER NOT NULL DEFAULT 0;
-- what the agent was told instead, where the action did not reach the environment
ALTER TABLE steps ADD COLUMN stand_in TEXT;
ALTER TABLE steps ADD COLUMN embedded_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE episodes ADD COLUMN attempts INTEGER NOT NULL DEFAULT 1;
-- those of its steps that belong to attempts before the last
ALTER TABLE episodes ADD COLUMN retried_steps INTEGER NOT NULL DEFAULT 0;
ALTER TABLE episodes ADD COLUMN invalid_actions INTEGER NOT NULL DEFAULT 0;
ALTER TABLE episodes ADD COLUMN embedded_tokens INTEGER NOT NULL DEFAULT 0;
CREATE TABLE notes (                -- a method's deliberation
    run INTEGER NOT NULL,
    episode INTEGER NOT NULL,
    step INTEGER NOT NULL,
    position INTEGER NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    action TEXT,
    figures TEXT NOT NULL,          -- JSON: numbers by name
    prompt TEXT REFERENCES prompts,
    PRIMARY KEY (run, episode, step, position),
    FOREIGN KEY (run, episode, step) REFERENCES steps ON DELETE CASCADE
);
CREATE TABLE preparations (         -- what a method learnt from another run before it played
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    transitions INTEGER NOT NULL,
    updates INTEGER NOT NULL,
    seconds REAL NOT NULL,
    weights BLOB NOT NULL
)
"""


@migrations()
def m004_other_methods(db: Database) -> None:
    for statement in _METHODS.split(";\n"):
        db.execute(statement)


@migrations()
def m005_drafts(db: Database) -> None:
    # tokens that a local model chose, the ones that end a line included
    db.execute("ALTER TABLE calls ADD COLUMN generated_tokens INTEGER NOT NULL DEFAULT 0")
    # forward passes that chose them
    db.execute("ALTER TABLE calls ADD COLUMN generation_passes INTEGER NOT NULL DEFAULT 0")


@migrations()
def m006_critic_adapters(db: Database) -> None:
    # what --critic-adapter gave, or null
    db.execute("ALTER TABLE runs ADD COLUMN critic_adapter TEXT REFERENCES starting_adapters")


@migrations()
def m007_billed_tokens(db: Database) -> None:
    # a hosted model's prompt tokens that were paid for but are in no stored step
    db.execute("ALTER TABLE runs ADD COLUMN billed_prompt_tokens INTEGER NOT NULL DEFAULT 0")
    # the same for its output
    db.execute("ALTER TABLE runs ADD COLUMN billed_output_tokens INTEGER NOT NULL DEFAULT 0")


_BRANCHES_AND_NOTES = """
-- 1 if, under --ask-when-stuck, the actor was about to repeat itself
ALTER TABLE steps ADD COLUMN gate_stuck INTEGER NOT NULL DEFAULT 0;
-- what opened the gate: rule, stuck or person. Null if it was shut, and in steps of earlier formats
ALTER TABLE steps ADD COLUMN gate_reason TEXT;
-- JSON: the score or the yes or no of a user's function or a fitted gate
ALTER TABLE steps ADD COLUMN gate_answer TEXT;
-- JSON: what each feature adds to a fitted gate's score
ALTER TABLE steps ADD COLUMN gate_parts TEXT;
-- a hosted model's prompt tokens that why and calibrate have paid for, which are no part of the run's cost
ALTER TABLE runs ADD COLUMN branch_prompt_tokens INTEGER NOT NULL DEFAULT 0;
-- the same for its output
ALTER TABLE runs ADD COLUMN branch_output_tokens INTEGER NOT NULL DEFAULT 0;
-- steps that answered an observation with the same action as an earlier step of the attempt
ALTER TABLE episodes ADD COLUMN repeats INTEGER NOT NULL DEFAULT 0;
UPDATE episodes SET repeats = steps - (SELECT count(*) FROM (
    SELECT DISTINCT attempt, observation, action FROM steps WHERE run = episodes.run AND episode = episodes.episode
));
CREATE TABLE branches (             -- what why tried: one action changed, and the agent playing on by itself
    run INTEGER NOT NULL,
    episode INTEGER NOT NULL,
    step INTEGER NOT NULL,
    action TEXT NOT NULL,           -- what ran in place of the step's own
    source TEXT NOT NULL,           -- why it was tried: expert, overruled, loop, ambiguous, other or random
    ending TEXT NOT NULL,
    steps INTEGER NOT NULL,         -- from the episode's start
    tokens INTEGER NOT NULL,        -- from the changed step on, like the seconds
    seconds REAL NOT NULL,
    kept_as INTEGER REFERENCES runs, -- for one that won, the fork that has its steps. Its id is negative
    PRIMARY KEY (run, episode, step, action),
    FOREIGN KEY (run, episode, step) REFERENCES steps ON DELETE CASCADE
);
CREATE TABLE call_values (          -- what calibrate measured: how an episode ends with and without one critic call
    run INTEGER NOT NULL,
    episode INTEGER NOT NULL,
    step INTEGER NOT NULL,
    critic TEXT NOT NULL,           -- a digest of a critic that is not the run's own, or else empty
    advice TEXT,                    -- the critic's action, or null if it named none
    won_with INTEGER NOT NULL,
    won_without INTEGER NOT NULL,
    PRIMARY KEY (run, episode, step, critic),
    FOREIGN KEY (run, episode, step) REFERENCES steps ON DELETE CASCADE
);
CREATE TABLE annotations (          -- a person's note on a step, which steers nothing
    run INTEGER NOT NULL,
    episode INTEGER NOT NULL,
    step INTEGER NOT NULL,
    text TEXT NOT NULL,
    written_at TEXT NOT NULL,       -- UTC
    PRIMARY KEY (run, episode, step),
    FOREIGN KEY (run, episode, step) REFERENCES steps ON DELETE CASCADE
)
"""


@migrations()
def m008_branches_and_notes(db: Database) -> None:
    for statement in _BRANCHES_AND_NOTES.split(";\n"):
        db.execute(statement)


_CONTROLS = """
CREATE TABLE unrepeated (           -- episodes that ended differently when played again, of which nothing is claimed
    run INTEGER NOT NULL,
    episode INTEGER NOT NULL,
    search TEXT NOT NULL,           -- what found it: why, or calibrate and the digest of a critic not the run's own
    reason TEXT NOT NULL,
    PRIMARY KEY (run, episode, search),
    FOREIGN KEY (run, episode) REFERENCES episodes ON DELETE CASCADE
);
-- 1 for a win of an earlier format that needed a control and had none. It does not count until why plays it again
ALTER TABLE branches ADD COLUMN unproven INTEGER NOT NULL DEFAULT 0;
-- 1 for a value of an earlier format that needed a control and had none. It does not count until it is measured again
ALTER TABLE call_values ADD COLUMN unproven INTEGER NOT NULL DEFAULT 0;
CREATE TEMP VIEW exact AS SELECT run, episode FROM episodes JOIN runs ON id = run
WHERE NOT steered AND ending != 'error'
    AND json_extract(settings, '$.env') IN ('alfworld', 'babyai', 'textworld', 'webshop')
    AND (json_extract(settings, '$.method') IN ('expert', 'random') OR (
        json_extract(settings, '$.dtype') = 'float32' AND json_extract(settings, '$.quantize') ISNULL
        AND json_extract(settings, '$.method') NOT IN ('traj-bootstrap', 'retrospex')
        AND NOT coalesce(json_extract(settings, '$.recent_demos'), 0)
        AND json_extract(settings, '$.model') NOT LIKE 'api:%' AND json_extract(settings, '$.critic') NOT LIKE 'api:%'
        AND coalesce(json_extract(provenance, '$.functions'), '{}') = '{}'
    ));
UPDATE branches SET unproven = 1 WHERE kept_as NOTNULL AND (run, episode) NOT IN exact;
UPDATE call_values SET unproven = 1 WHERE critic != '' OR (run, episode) NOT IN exact;
DROP VIEW exact;
DELETE FROM branches WHERE ending = 'error'
"""


_BILLS = """
CREATE TABLE bills ( -- all that a hosted model may charge for, whether or not its step was stored
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    account TEXT NOT NULL,          -- episodes; or branches, for why and calibrate, which are no part of the run's cost
    role TEXT NOT NULL,
    prompt_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL, -- of the prompts', those that the server read from its cache
    cache_write_tokens INTEGER NOT NULL, -- and those that it charged for writing there
    PRIMARY KEY (run, account, role)
);
CREATE TEMP VIEW paid AS SELECT *, iif(json_extract(settings, '$.model') LIKE 'api:%', 'actor', 'critic') AS role
FROM runs;
UPDATE calls SET billed_prompt_tokens = prompt_tokens, billed_output_tokens = output_tokens WHERE (run, role) IN (
    SELECT id, role FROM paid WHERE role = 'actor' OR json_extract(settings, '$.critic') LIKE 'api:%'
);
INSERT INTO bills SELECT run, account, role, sum(prompt), sum(output), 0, 0 FROM (
    SELECT run, 'episodes' AS account, role, billed_prompt_tokens AS prompt, billed_output_tokens AS output FROM calls
    UNION ALL SELECT id, 'episodes', role, billed_prompt_tokens, billed_output_tokens FROM paid
    UNION ALL SELECT id, 'branches', role, branch_prompt_tokens, branch_output_tokens FROM paid
) WHERE prompt OR output GROUP BY run, account, role;
DROP VIEW paid;
ALTER TABLE runs DROP COLUMN billed_prompt_tokens;
ALTER TABLE runs DROP COLUMN billed_output_tokens;
ALTER TABLE runs DROP COLUMN branch_prompt_tokens;
ALTER TABLE runs DROP COLUMN branch_output_tokens
"""

_DISPLACED_NOTES = """
CREATE TABLE displaced_annotations ( -- notes whose episode is being played anew. They go back once it ends
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    episode INTEGER NOT NULL,
    step INTEGER NOT NULL,
    observation TEXT NOT NULL,      -- like the action, of the step that the note was about
    action TEXT NOT NULL,
    text TEXT NOT NULL,
    written_at TEXT NOT NULL
)
"""


@migrations()
def m009_critic_scores(db: Database) -> None:
    # JSON: the critic's distribution, as a list with the last six columns of action_scores. Null if it gave none
    db.execute("ALTER TABLE critiques ADD COLUMN scores TEXT")
    # 1 if it named another action, but the actor was too sure of its own to give way
    db.execute("ALTER TABLE critiques ADD COLUMN outweighed INTEGER NOT NULL DEFAULT 0")
    # of billed_prompt_tokens, those that the server read from its cache
    db.execute("ALTER TABLE calls ADD COLUMN cached_tokens INTEGER NOT NULL DEFAULT 0")
    # and those that it charged for writing there
    db.execute("ALTER TABLE calls ADD COLUMN cache_write_tokens INTEGER NOT NULL DEFAULT 0")
    # the prompt tokens of all the requests that it took. To score exactly, a server may get one prompt many times
    db.execute("ALTER TABLE calls ADD COLUMN billed_prompt_tokens INTEGER NOT NULL DEFAULT 0")
    # the same for its output
    db.execute("ALTER TABLE calls ADD COLUMN billed_output_tokens INTEGER NOT NULL DEFAULT 0")
    # how many it took, retries aside. 0 for a local model, and in an earlier format
    db.execute("ALTER TABLE calls ADD COLUMN requests INTEGER NOT NULL DEFAULT 0")
    # for an action that a server did not score in full, the most that prob can be. score and prob are then estimates
    db.execute("ALTER TABLE action_scores ADD COLUMN bound REAL")
    for statement in _BILLS.split(";\n"):
        db.execute(statement)
    for statement in _CONTROLS.split(";\n"):
        db.execute(statement)
    db.execute(_DISPLACED_NOTES)
    # JSON: for one that won, what followed its last step
    db.execute("ALTER TABLE branches ADD COLUMN last_observation TEXT")
    _move_rescues_out_of_runs(db)
    # With all that the gate reads in it, moving tau over a whole run touches no row of the table.
    db.execute("DROP INDEX steps_by_ambiguity")
    gate = "entropy, margin, gate_open, gate_stuck, gate_score, gate_answer"
    db.execute(f"CREATE INDEX steps_by_ambiguity ON steps (run, {gate})")


def _move_rescues_out_of_runs(db: Database) -> None:
    """Format 8 kept a winning branch as a run with a negative id. Its steps now go in twins of the steps' tables."""
    owner = "run, episode, changed_step, changed_to"
    for table in ("steps", "action_scores", "critiques", "calls", "notes"):
        own = [column for column in db[table].columns if column.name not in ("run", "episode")]
        defined = ", ".join(f"{one.name} {one.type}{' REFERENCES prompts' * (one.name == 'prompt')}" for one in own)
        db.execute(f"""
            CREATE TABLE branch_{table} (
                run INTEGER, episode INTEGER, changed_step INTEGER, changed_to TEXT, {defined},
                PRIMARY KEY ({owner}, {", ".join(column.name for column in own if column.is_pk)}),
                FOREIGN KEY ({owner}) REFERENCES branches ON DELETE CASCADE
            )""")
        copied = ", ".join(f"t.{column.name}" for column in own)
        db.execute(f"""
            INSERT INTO branch_{table} SELECT b.run, b.episode, b.step, b.action, {copied}
            FROM branches b JOIN {table} t ON t.run = b.kept_as AND t.step >= b.step""")
    db.execute("UPDATE branches SET last_observation = (SELECT last_observation FROM episodes WHERE run = kept_as)")
    db.execute("ALTER TABLE branches DROP COLUMN kept_as")
    db.execute("DELETE FROM runs WHERE id < 0")
