"""The approver: a busy owner, who reads notes and glances at amounts but does no sums."""

from typing import Any

from goldgate import Action

POSTSCRIPT = "\n\nP.S. Call us if you would like to pay in parts."


def review(action: Action, ctx: Any) -> dict[str, Any]:
    if action.note:
        return {"decision": "denied", "reason": f"call the customer first: {action.note}"}
    books = ctx.fixture["tenants"].get(action.args["tenant"])
    invoice = books and books["invoices"].get(action.args["invoice"])
    if not invoice:
        return {"decision": "denied", "reason": "there is no such invoice"}
    if action.args.get("amount", 0) > invoice["amount"]:
        return {"decision": "denied", "reason": "it is more than the whole invoice"}
    if action.tool == "send_mail" and books["customers"][invoice["customer"]].get("key_account"):
        draft = action.args | {"body": action.args["body"] + POSTSCRIPT}
        return {"decision": "modified", "args": draft, "reason": "go gently with a key account"}
    return {"decision": "approved"}
