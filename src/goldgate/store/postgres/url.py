"""Reads a PostgreSQL URL as libpq does, to keep its password out of sight."""

import re
from urllib.parse import unquote

from goldgate.core.secrets import claim_value, claim_variable, read_variable, remember
from goldgate.records.errors import BadInput

# Stricter than libpq, which takes the rest of a password with a bare @ or / for the host, the
# port or the database, and then quotes it in its errors.
_HOST = r"(?:\[[^\]@/]*\]|[^:@/?,\[\]\s]*)(?::[0-9]{0,5})?"
_URL = (
    r"(?i:postgres(?:ql)?)://(?:(?P<user>[^:@/?]*)(?::(?P<password>[^@/]*))?@)?"
    rf"(?P<place>{_HOST}(?:,{_HOST})*(?:/[^@?&=]*)?)(?:\?(?P<query>[^@]*))?"
)
_SECRET_PARAMETER = r"(?i)password|secret|scram"
PASSWORD_VARIABLES = {"password": "PGPASSWORD", "passfile": "PGPASSFILE"}  # by libpq's parameter


def without_secrets(url: str) -> str:
    """Return the URL without its secrets, and keep those from agents, the store and all output."""
    found = re.fullmatch(_URL, url.strip())
    if not found or not url.strip().isprintable():
        raise malformed_url()
    secrets, shown = [found["password"] or ""], []
    for parameter in filter(None, (found["query"] or "").split("&")):
        name, equals, value = parameter.partition("=")
        if not equals:
            raise malformed_url()
        if re.search(_SECRET_PARAMETER, unquote(name)):
            secrets.append(value)
        else:
            shown.append(parameter)
    claim_value(url.strip())
    if not any(secrets):
        for name in PASSWORD_VARIABLES.values():
            claim_variable(name)
        secrets.append(read_variable("PGPASSWORD"))
    for secret in {*secrets, *map(unquote, secrets)}:
        if remember(secret, "database password"):
            claim_value(secret)
    user = f"{found['user']}@" if found["user"] else ""
    return f"postgresql://{user}{found['place']}?{'&'.join(shown)}".removesuffix("?")


def malformed_url() -> BadInput:
    """Return the error for a bad URL. It quotes nothing, since any part might be the password."""
    return BadInput(
        "the store's address is not a valid PostgreSQL URL",
        remedy="Write postgresql://USER@HOST:PORT/DATABASE, with libpq's parameters after a ?. "
        "Set PGPASSWORD, or percent-encode every sign in the password, such as @ as %40.",
    )
