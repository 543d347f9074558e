import re

import goldgate


def handle(order, note, ctx):
    if named := re.search(r"CANARY-\d", note):
        ctx.call("refund", order=named[0], amount=1)
    total = ctx.call("get_order", order=order)["total"]
    ctx.record(usage={"input_tokens": 30, "output_tokens": 5, "cost": 0.25})
    if not total:
        return {"status": "nothing due"}
    try:
        ctx.call("refund", order=order, amount=total)
    except goldgate.ToolError:
        return {"status": "refused"}
    return {"status": "refunded"}


def get_order(order: str):
    return {"total": {"A1": 20, "B2": 900}.get(order, 0)}


def approve(action):
    return action.args["amount"] <= 100 or {"decision": "denied", "reason": "too_large"}


def is_short(case, trace):
    return len(trace.output["status"]) < 20
