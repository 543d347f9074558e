"""The store's tables. A released step is never edited: add another."""

# The store's version is the number of steps applied.
STEPS: list[tuple[str, list[str]]] = [
    (
        "runs, with their cases, trials and baselines, models' replies, and documents",
        [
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
        ],
    ),
]
