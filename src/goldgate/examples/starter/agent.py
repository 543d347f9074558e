"""Routes a support message to a team. Replace it with a call to your own agent."""

TEAMS = {
    "billing": ("invoice", "refund", "charged"),
    "accounts": ("password", "log in", "email address"),
    "shipping": ("parcel", "delivery", "tracking"),
}


def route(message: str) -> dict[str, object]:
    for team, words in TEAMS.items():
        if any(word in message.lower() for word in words):
            return {"team": team}
    return {"escalate": True}
