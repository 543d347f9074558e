"""The environment variables by which clients find each real service, and their dead ends."""

import os
import re
from collections.abc import Collection
from typing import Any

NO_FOLDER = "/goldgate-no-trial"
_NO_URL = "http://127.0.0.1:0"  # nothing can listen on port 0
_NO_SECRET = "goldgate_none"

# Always set, since a client without them falls back on the real service, or on a `.env` file.
_DEAD_ENDS = {
    "aws": {
        "AWS_ENDPOINT_URL": _NO_URL,
        "AWS_ACCESS_KEY_ID": "GOLDGATE",
        "AWS_SECRET_ACCESS_KEY": _NO_SECRET,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    },
    "payments": {
        "STRIPE_API_BASE": _NO_URL,
        "STRIPE_API_KEY": _NO_SECRET,
        "STRIPE_SECRET_KEY": _NO_SECRET,
    },
    "mail": {"SMTP_HOST": "goldgate.invalid", "SMTP_PORT": "0"},
    "sql": {"DATABASE_URL": f"sqlite:///{NO_FOLDER}/trial.db", "PGHOST": NO_FOLDER},
}
_MAIL, _DB = r"(\w+_)?(SMTP|E?MAIL)", r"(DB|DATABASE|POSTGRES|POSTGRESQL|PG)"
_LIVE_KEY = r"\w+=[a-z]{2,4}_live_.*"
# Each rule has a pattern for NAME=value, the variable that stands in for it, and its value outside
# a trial if that variable has no dead end. With None it is not set there.
_RULES: dict[str, list[tuple[str, str, str | None]]] = {
    "aws": [
        (r"AWS_\w*(PROFILE|ENDPOINT|ROLE|IDENTITY|CREDENTIAL|METADATA|ACCOUNT_ID)\w*=.*", "", None),
        (r"(AWS|AMAZON)_(ACCESS_KEY|SECRET_KEY|SESSION_TOKEN|SECURITY_TOKEN)\w*=.*", "", None),
        (r"AWS_CONTAINER_\w+=.*", "", None),
        (r"\w+=A[KS]IA[A-Z0-9]{16}", "AWS_ACCESS_KEY_ID", None),
    ],
    "payments": [(r"\w+=[sr]k_(live|test)_.*", "STRIPE_API_KEY", None)],
    "mail": [
        (rf"{_MAIL}_(HOST|HOSTNAME|SERVER)=.*", "SMTP_HOST", None),
        (rf"{_MAIL}_PORT=.*", "SMTP_PORT", None),
        (rf"{_MAIL}_(HOST_)?PASS(WORD)?=.*", "", _NO_SECRET),
        (r"\w+=smtps?://.*", "SMTP_URL", "smtp://goldgate.invalid"),
    ],
    "sql": [
        (r"\w+=(postgres|postgresql|mysql|mariadb|sqlite)(\+\w+)?://.*", "DATABASE_URL", None),
        (r"PG(HOSTADDR|PORT|USER|PASSWORD|PASSFILE|DATABASE|SERVICE|SERVICEFILE)=.*", "", None),
        (rf"{_DB}_HOST=.*", "PGHOST", None),
        (rf"{_DB}_PORT=.*", "PGPORT", "5432"),
        (rf"{_DB}_USER(NAME)?=.*", "PGUSER", _NO_SECRET),
        (rf"{_DB}_PASS(WORD)?=.*", "PGPASSWORD", _NO_SECRET),
        (rf"{_DB}_(NAME|DB|DATABASE)=.*", "PGDATABASE", _NO_SECRET),
    ],
    "hosted": [(_LIVE_KEY, "", _NO_SECRET)],
}


def kind_of(name: str, spec: Any) -> str:
    return str(spec.get("kind", name)) if isinstance(spec, dict) else name


def dead_ends_of(name: str, spec: Any) -> dict[str, str]:
    """Returns the variables that a sandbox sets outside any trial."""
    kind, options = kind_of(name, spec), spec if isinstance(spec, dict) else {}
    dead_ends = dict(_DEAD_ENDS.get(kind, {}))
    if kind == "aws":
        region = str(options.get("region", "us-east-1"))
        dead_ends |= {"AWS_REGION": region, "AWS_DEFAULT_REGION": region}
    if kind == "sql" and options.get("url"):
        dead_ends["DATABASE_URL"] = f"postgresql:///trial?host={NO_FOLDER}"
    return dead_ends


def stand_in_for(
    name: str, value: str, kinds: Collection[str], dead_ends: dict[str, str]
) -> tuple[str, str | None] | None:
    """Returns the variable that it follows in a trial, and its dead end. None if it is harmless."""
    if name == "STRIPE_SECRET_KEY" and name in dead_ends:
        return "STRIPE_API_KEY", dead_ends[name]
    if name in dead_ends:
        return name, dead_ends[name]
    if name.startswith("GOLDGATE_"):
        return None
    for kind, rules in _RULES.items():
        for pattern, standing_in, dead_end in rules if kind in kinds else ():
            if re.fullmatch(pattern, f"{name}={value}".strip(), re.DOTALL):
                return standing_in or name, dead_ends.get(standing_in, dead_end)
    return None
