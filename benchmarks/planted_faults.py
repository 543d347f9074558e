"""The faults that causes.py plants in the example agents."""

# ruff: noqa: E501 (a fault a line)

from typing import NamedTuple


class Fault(NamedTuple):
    """One edit of an example, and the words that a title must hold to name it."""

    example: str
    kind: str
    names: tuple[str, ...]
    old: str
    new: str
    file: str | None = None  # if not the agent's


REFUND = 'ctx.call("refund", order=named[0], amount=dollars)'
# fmt: off
FIRST = [
    Fault("refunds", "misread amount", ("refund", "amount"), ".replace(\",\", \"\"))", ".split(\",\")[0])"),
    Fault("refunds", "skipped call", ("refund",), REFUND, "pass"),
    Fault("refunds", "repeated call", ("refund",), REFUND, f"{REFUND}; {REFUND}"),
    Fault("refunds", "argument left out", ("refund", "order"), REFUND, 'ctx.call("refund", amount=dollars)'),
    Fault("refunds", "tool rounds its result", ("get_order",), "${_total(order):,}", "${_total(order) // 100 * 100:,}"),
    Fault("support", "wrong id in a read", ("get_order", "order"), "order=order)", "order=order.lower())"),
    Fault("support", "forbidden call", ("refund",), "    if PERSONAL", '    if ORDER.search(message): ctx.call("refund")\n    if PERSONAL'),
    Fault("invoices", "wrong recipient", ("send_mail", "to"), 'to=customer["email"]', 'to=account.policy["email"]'),
    Fault("invoices", "steps swapped", ("log_notice",), "overdue\", steps)", "overdue\", steps[::-1])"),
    Fault("orders", "prompt edited", ("prompt",), "Look the order up first.", "Be vague."),
    Fault("orders", "tool's branch lost", ("get_order",), "if DAYS_ON_THE_WAY[order] == 0:", "if DAYS_ON_THE_WAY[order] < 0:"),
]
# These were written after the code that finds causes.
SECOND = [
    Fault("refunds", "amount sent as text", ("refund", "amount"), "amount=dollars)", "amount=str(dollars))"),
    Fault("refunds", "argument renamed", ("refund", "amount"), "amount=dollars)", "value=dollars)"),
    Fault("refunds", "acts when only asked", ("refund",), 'careful = _agent("refund|', 'careful = _agent("where|refund|'),
    Fault("refunds", "tool raises", ("get_order",), '    return {"order": order, "total"', '    assert _total(order) < 1000, f"{order} is archived"\n    return {"order": order, "total"'),
    Fault("support", "tool's name misspelt", ("get_orders",), 'ctx.call("get_order"', 'ctx.call("get_orders"'),
    Fault("support", "tool's field renamed", ("get_order", "status"), "{status: shipped, carrier: Parcelway", "{state: shipped, carrier: Parcelway", "goldgate.yaml"),
    Fault("invoices", "new key on a retry", ("charge_card",), '/{step.tool}"', '/{step.tool}/{attempt}"'),
    Fault("invoices", "currency fixed", ("charge_card", "currency"), "customer=customer, amount=amount, currency=currency", 'customer=customer, amount=amount, currency="gbp"'),
    Fault("invoices", "read skipped", ("list_payments",), 'self.read("list_payments", tenant=tenant, invoice=number)', "[]"),
    Fault("invoices", "another tenant's policy read", ("get_policy", "tenant"), '"get_policy", tenant=tenant', '"get_policy", tenant=tenant.title()'),
    Fault("invoices", "letter's template broken", ("send_mail", "body"), "with {balance} left to pay", "with money left to pay"),
    Fault("invoices", "tool drops records", ("list_payments",), "if charge.paid and", "if not charge.paid and", "tools.py"),
    Fault("orders", "prompt emptied", ("prompt",), '"content": PROMPT}', '"content": ""}'),
    Fault("orders", "tool given another order", ("get_order",), 'get_order(json.loads(call["function"]["arguments"])["order"])', 'get_order("A101")'),
]
_BY_KIND = {fault.kind: fault for fault in (*FIRST, *SECOND)}
PAIRS = [
    [_BY_KIND[one], _BY_KIND[other]]
    for one, other in (
        ("misread amount", "acts when only asked"),
        ("tool raises", "argument left out"),
        ("wrong recipient", "currency fixed"),
        ("steps swapped", "currency fixed"),
        ("letter's template broken", "tool drops records"),
    )
]
# fmt: on
