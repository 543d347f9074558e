"""The tables and indexes that the first migration makes.

They are released, so what these emit must never change: add a step in `migrations` instead.
"""

# `{number}` is a key that counts up by itself, and `{run}` holds such a key of `runs`.
_COLUMNS = {
    "runs": """number {number}, id TEXT NOT NULL UNIQUE, suite TEXT NOT NULL,
        record TEXT NOT NULL, results TEXT""",
    "cases": """run {run} NOT NULL, position INTEGER NOT NULL, hash TEXT NOT NULL,
        body TEXT NOT NULL, PRIMARY KEY (run, position)""",
    "trials": """run {run} NOT NULL, position INTEGER NOT NULL, repeat INTEGER NOT NULL,
        trial TEXT NOT NULL, trace TEXT NOT NULL, PRIMARY KEY (run, position, repeat)""",
    "baselines": "hash TEXT PRIMARY KEY, body TEXT NOT NULL",
    "replies": "request TEXT PRIMARY KEY, reply TEXT NOT NULL",
    "batches": """endpoint TEXT NOT NULL, id TEXT NOT NULL, requests TEXT NOT NULL,
        PRIMARY KEY (endpoint, id)""",
    "documents": """number {number}, kind TEXT NOT NULL, suite TEXT NOT NULL,
        time TEXT NOT NULL, body TEXT NOT NULL""",
    "production": """number {number}, suite TEXT NOT NULL, id TEXT NOT NULL,
        time DOUBLE PRECISION NOT NULL, playbook TEXT, tenant TEXT, verdict INTEGER,
        labelled INTEGER NOT NULL, wrong INTEGER NOT NULL, escalated INTEGER NOT NULL,
        failed INTEGER NOT NULL, seconds DOUBLE PRECISION, cost DOUBLE PRECISION,
        requests INTEGER NOT NULL, approved INTEGER NOT NULL, answers TEXT, reasons TEXT,
        weight DOUBLE PRECISION NOT NULL, promoted TEXT, grades TEXT, body TEXT NOT NULL""",
    "production_totals": """suite TEXT NOT NULL, start BIGINT NOT NULL,
        traces BIGINT NOT NULL, reviewed BIGINT NOT NULL, correct DOUBLE PRECISION NOT NULL,
        wrong DOUBLE PRECISION NOT NULL, escalated BIGINT NOT NULL, timed BIGINT NOT NULL,
        seconds DOUBLE PRECISION NOT NULL, seconds_squared DOUBLE PRECISION NOT NULL,
        costed BIGINT NOT NULL, cost DOUBLE PRECISION NOT NULL,
        cost_squared DOUBLE PRECISION NOT NULL, requests BIGINT NOT NULL,
        approved BIGINT NOT NULL, extra_weight DOUBLE PRECISION NOT NULL,
        extra_weight_squared DOUBLE PRECISION NOT NULL, PRIMARY KEY (suite, start)""",
    "production_requests": """suite TEXT NOT NULL, length INTEGER NOT NULL,
        start BIGINT NOT NULL, playbook TEXT NOT NULL, tool TEXT NOT NULL,
        decision TEXT NOT NULL, reason TEXT NOT NULL, count BIGINT NOT NULL""",
    "reviews": """number {number}, suite TEXT NOT NULL, trace TEXT, run TEXT,
        hash TEXT NOT NULL, time DOUBLE PRECISION NOT NULL, dated INTEGER NOT NULL, cause TEXT,
        latest INTEGER NOT NULL, subject TEXT NOT NULL, body TEXT NOT NULL""",
    "decisions": """number {number}, suite TEXT NOT NULL, trace TEXT NOT NULL,
        hash TEXT NOT NULL, time DOUBLE PRECISION NOT NULL, body TEXT NOT NULL""",
    "spans": """suite TEXT NOT NULL, trace TEXT NOT NULL, id TEXT NOT NULL,
        time DOUBLE PRECISION NOT NULL, body BYTEA NOT NULL, PRIMARY KEY (suite, trace, id)""",
}

# The production traces that have a partial index of their own.
_SUBSETS = {
    "reviewed": "verdict IS NOT NULL",
    "wrong": "verdict = 0",
    "denied": "reasons IS NOT NULL",
    "failed": "failed = 1",
    "promoted": "promoted IS NOT NULL",
}

# In PostgreSQL these keys are the `_once` indexes below.
_SQLITE_KEYS = {
    "production": ", UNIQUE (suite, id)",
    "production_requests": ", PRIMARY KEY (suite, length, start, playbook, tool, decision, reason)",
    "reviews": ", UNIQUE (suite, subject, hash)",
    "decisions": ", UNIQUE (suite, trace, hash)",
}
# Each index of production traces ends in all that a page filters by, so that filters combine
# without reading a trace.
_FILTERS = "time, number, verdict, failed, reasons, promoted"
_SQLITE_INDEXES = [
    f"INDEX production_all ON production (suite, {_FILTERS}, playbook, tenant)",
    *(
        f"INDEX production_{name} ON production (suite, {_FILTERS}, playbook, tenant) WHERE {where}"
        for name, where in _SUBSETS.items()
    ),
    f"""INDEX production_playbook ON production (suite, playbook, {_FILTERS}, tenant)
        WHERE playbook IS NOT NULL""",
    f"""INDEX production_tenant ON production (suite, tenant, {_FILTERS}, playbook)
        WHERE tenant IS NOT NULL""",
    "INDEX production_labelled ON production (suite, time) WHERE labelled = 1",
    "INDEX reviews_trace ON reviews (suite, trace) WHERE trace IS NOT NULL",
    "INDEX reviews_run ON reviews (suite, run) WHERE run IS NOT NULL",
    "INDEX reviews_time ON reviews (suite, time) WHERE dated = 1",
    "INDEX reviews_cause ON reviews (suite, latest, cause) WHERE cause IS NOT NULL",
]

# An index entry cannot hold a long text here, so these hash whatever text comes from production.
_POSTGRES_INDEXES = [
    "UNIQUE INDEX production_once ON production (md5(id), suite)",
    "INDEX production_id ON production USING hash (id)",
    "INDEX production_all ON production (suite, time, number)",
    *(
        f"INDEX production_{name} ON production (suite, time, number) WHERE {where}"
        for name, where in (_SUBSETS | {"labelled": "labelled = 1"}).items()
    ),
    "INDEX production_playbook ON production (md5(playbook), suite, time, number)",
    "INDEX production_tenant ON production (md5(tenant), suite, time, number)",
    """UNIQUE INDEX production_requests_once ON production_requests
        (suite, length, start, md5(playbook), md5(tool), md5(decision), md5(reason))""",
    "UNIQUE INDEX reviews_once ON reviews (md5(subject), hash, suite)",
    "INDEX reviews_subject ON reviews USING hash (subject)",
    "INDEX reviews_trace ON reviews USING hash (trace)",
    "INDEX reviews_run ON reviews USING hash (run)",
    "INDEX reviews_time ON reviews (suite, time) WHERE dated = 1",
    "UNIQUE INDEX decisions_once ON decisions (md5(trace), hash, suite)",
    "INDEX decisions_trace ON decisions USING hash (trace)",
]
# The planner's statistics keep samples of a column, and no purge reaches those.
_UNSAMPLED = {
    "production": ("tenant", "answers", "reasons", "grades", "body"),
    "production_requests": ("reason",),
    "reviews": ("cause", "body"),
    "decisions": ("body",),
    "spans": ("body",),
}


def sqlite_statements() -> list[str]:
    """Return the statements that make an empty store in SQLite."""
    statements = []
    for table, template in _COLUMNS.items():
        columns = template.format(number="INTEGER PRIMARY KEY", run="INTEGER")
        statements.append(f"CREATE TABLE {table} ({columns}{_SQLITE_KEYS.get(table, '')})")
    return statements + [f"CREATE {index}" for index in _SQLITE_INDEXES]


def postgres_statements() -> list[str]:
    """Return the statements that make an empty store in PostgreSQL."""
    statements = []
    for table, template in _COLUMNS.items():
        number = "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY"
        # Text is ordered by bytes and folded as ASCII in any locale, as in SQLite.
        columns = template.format(number=number, run="BIGINT").replace("TEXT", 'TEXT COLLATE "C"')
        statements.append(f"CREATE TABLE {table} ({columns})")
    statements += [f"CREATE {index}" for index in _POSTGRES_INDEXES]
    for table, unsampled in _UNSAMPLED.items():
        statements += [f"ALTER TABLE {table} ALTER {name} SET STATISTICS 0" for name in unsampled]
    return statements
