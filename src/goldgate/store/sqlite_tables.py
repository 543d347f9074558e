"""The statements of each migration on SQLite. Released ones are never edited."""

# Each index of production traces ends in all that a page filters by, so that filters combine
# without reading a trace.
_FILTERS = "time, number, verdict, failed, reasons, promoted, playbook, tenant"

_PRODUCTION = [
    """CREATE TABLE production (
        number INTEGER PRIMARY KEY,
        suite TEXT NOT NULL,
        id TEXT NOT NULL,
        time DOUBLE PRECISION NOT NULL,
        playbook TEXT,
        tenant TEXT,
        verdict INTEGER,
        labelled INTEGER NOT NULL,
        wrong INTEGER NOT NULL,
        escalated INTEGER NOT NULL,
        failed INTEGER NOT NULL,
        seconds DOUBLE PRECISION,
        cost DOUBLE PRECISION,
        requests INTEGER NOT NULL,
        approved INTEGER NOT NULL,
        answers TEXT,
        reasons TEXT,
        weight DOUBLE PRECISION NOT NULL,
        promoted TEXT,
        grades TEXT,
        body TEXT NOT NULL,
        UNIQUE (suite, id)
    )""",
    f"CREATE INDEX production_all ON production (suite, {_FILTERS})",
    *(
        f"CREATE INDEX production_{name} ON production (suite, {keys}) WHERE {condition}"
        for name, keys, condition in (
            ("reviewed", _FILTERS, "verdict IS NOT NULL"),
            ("wrong", _FILTERS, "verdict = 0"),
            ("denied", _FILTERS, "reasons IS NOT NULL"),
            ("failed", _FILTERS, "failed = 1"),
            ("promoted", _FILTERS, "promoted IS NOT NULL"),
            ("playbook", f"playbook, {_FILTERS.replace(' playbook,', '')}", "playbook IS NOT NULL"),
            ("tenant", f"tenant, {_FILTERS.removesuffix(', tenant')}", "tenant IS NOT NULL"),
            ("labelled", "time", "labelled = 1"),
        )
    ),
    """CREATE TABLE production_totals (
        suite TEXT NOT NULL,
        start BIGINT NOT NULL,
        traces BIGINT NOT NULL,
        reviewed BIGINT NOT NULL,
        correct DOUBLE PRECISION NOT NULL,
        wrong DOUBLE PRECISION NOT NULL,
        escalated BIGINT NOT NULL,
        timed BIGINT NOT NULL,
        seconds DOUBLE PRECISION NOT NULL,
        seconds_squared DOUBLE PRECISION NOT NULL,
        costed BIGINT NOT NULL,
        cost DOUBLE PRECISION NOT NULL,
        cost_squared DOUBLE PRECISION NOT NULL,
        requests BIGINT NOT NULL,
        approved BIGINT NOT NULL,
        extra_weight DOUBLE PRECISION NOT NULL,
        extra_weight_squared DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (suite, start)
    )""",
    """CREATE TABLE production_requests (
        suite TEXT NOT NULL,
        length INTEGER NOT NULL,
        start BIGINT NOT NULL,
        playbook TEXT NOT NULL,
        tool TEXT NOT NULL,
        decision TEXT NOT NULL,
        reason TEXT NOT NULL,
        count BIGINT NOT NULL,
        PRIMARY KEY (suite, length, start, playbook, tool, decision, reason)
    )""",
    """CREATE TABLE reviews (
        number INTEGER PRIMARY KEY,
        suite TEXT NOT NULL,
        trace TEXT,
        run TEXT,
        hash TEXT NOT NULL,
        time DOUBLE PRECISION NOT NULL,
        dated INTEGER NOT NULL,
        cause TEXT,
        latest INTEGER NOT NULL,
        subject TEXT NOT NULL,
        body TEXT NOT NULL,
        UNIQUE (suite, subject, hash)
    )""",
    "CREATE INDEX reviews_trace ON reviews (suite, trace) WHERE trace IS NOT NULL",
    "CREATE INDEX reviews_run ON reviews (suite, run) WHERE run IS NOT NULL",
    "CREATE INDEX reviews_time ON reviews (suite, time) WHERE dated = 1",
    "CREATE INDEX reviews_cause ON reviews (suite, latest, cause) WHERE cause IS NOT NULL",
    """CREATE TABLE decisions (
        number INTEGER PRIMARY KEY,
        suite TEXT NOT NULL,
        trace TEXT NOT NULL,
        hash TEXT NOT NULL,
        time DOUBLE PRECISION NOT NULL,
        body TEXT NOT NULL,
        UNIQUE (suite, trace, hash)
    )""",
    """CREATE TABLE spans (
        suite TEXT NOT NULL,
        trace TEXT NOT NULL,
        id TEXT NOT NULL,
        time DOUBLE PRECISION NOT NULL,
        body BYTEA NOT NULL,
        PRIMARY KEY (suite, trace, id)
    )""",
]

FIRST = [
    """CREATE TABLE runs (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        suite TEXT NOT NULL,
        record TEXT NOT NULL,
        results TEXT
    )""",
    """CREATE TABLE cases (
        run INTEGER NOT NULL,
        position INTEGER NOT NULL,
        hash TEXT NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (run, position)
    )""",
    """CREATE TABLE trials (
        run INTEGER NOT NULL,
        position INTEGER NOT NULL,
        repeat INTEGER NOT NULL,
        trial TEXT NOT NULL,
        trace TEXT NOT NULL,
        PRIMARY KEY (run, position, repeat)
    )""",
    "CREATE TABLE baselines (hash TEXT PRIMARY KEY, body TEXT NOT NULL)",
    "CREATE TABLE replies (request TEXT PRIMARY KEY, reply TEXT NOT NULL)",
    """CREATE TABLE batches (
        endpoint TEXT NOT NULL,
        id TEXT NOT NULL,
        requests TEXT NOT NULL,
        PRIMARY KEY (endpoint, id)
    )""",
    """CREATE TABLE documents (
        number INTEGER PRIMARY KEY,
        kind TEXT NOT NULL,
        suite TEXT NOT NULL,
        time TEXT NOT NULL,
        body TEXT NOT NULL
    )""",
    *_PRODUCTION,
]
