"""The playbook's tools: the books in the fixture, the Stripe SDK, and SMTP.

Amounts are in the currency's smallest unit. The gateway answers a repeated `idempotency_key`
with the first result, as Stripe does and its emulator does not.
"""

import smtplib
from email.message import EmailMessage
from typing import Any

import stripe

from goldgate import ToolError

Record = dict[str, Any]


def get_policy(tenant: str, ctx: Any) -> Record:
    """The tenant's name, its address, and the day on which each notice is due."""
    return dict(_books(ctx, tenant)["policy"])


def get_invoice(tenant: str, invoice: str, ctx: Any) -> Record:
    """An invoice, with the notices sent so far."""
    return {"id": invoice} | _entry(_books(ctx, tenant)["invoices"], invoice)


def get_customer(tenant: str, customer: str, ctx: Any) -> Record:
    """A customer's contact and bank details, and whether they pay by autopay."""
    return _entry(_books(ctx, tenant)["customers"], customer)


def list_payments(tenant: str, invoice: str, ctx: Any) -> list[Record]:
    """The card payments made towards an invoice."""
    customer = get_invoice(tenant, invoice, ctx)["customer"]
    charges = _stripe(ctx).v1.charges.list({"customer": customer, "limit": 100})
    return [
        {"id": charge.id, "amount": charge.amount, "refunded": charge.amount_refunded}
        for charge in charges.auto_paging_iter()
        if charge.paid and charge.description == invoice
    ]


def log_notice(tenant: str, invoice: str, notice: str, ctx: Any) -> None:
    """Notes on an invoice that a notice was sent."""
    _entry(_books(ctx, tenant)["invoices"], invoice).setdefault("notices", []).append(notice)


def send_mail(tenant: str, invoice: str, to: str, subject: str, body: str, ctx: Any) -> None:
    """Sends a mail about an invoice."""
    message = EmailMessage()
    message["From"] = get_policy(tenant, ctx)["email"]
    message["To"], message["Subject"], message["X-Invoice"] = to, subject, invoice
    message.set_content(body)
    server = ctx.sandboxes["mail"]
    with smtplib.SMTP(server["host"], server["port"], "localhost", timeout=30) as smtp:
        smtp.send_message(message)


def charge_card(
    tenant: str, invoice: str, customer: str, amount: int, currency: str, ctx: Any
) -> str:
    """Charges the customer's card on file."""
    get_customer(tenant, customer, ctx)
    try:
        charge = _stripe(ctx).v1.charges.create(
            {"customer": customer, "amount": amount, "currency": currency, "description": invoice}
        )
    except stripe.CardError as error:
        raise ToolError(error.user_message, kind="declined") from None
    return charge.id


def refund_card(tenant: str, invoice: str, payment: str, amount: int, ctx: Any) -> str:
    """Returns part of a card payment."""
    if payment not in [known["id"] for known in list_payments(tenant, invoice, ctx)]:
        raise ToolError(f"{payment} is not a payment of {invoice}")
    return _stripe(ctx).v1.refunds.create({"charge": payment, "amount": amount}).id


def send_transfer(
    tenant: str, invoice: str, iban: str, amount: int, currency: str, ctx: Any
) -> str:
    """Returns money to a bank account."""
    entry = _entry(_books(ctx, tenant)["invoices"], invoice)
    payout = _stripe(ctx).v1.payouts.create(
        {"amount": amount, "currency": currency, "description": invoice, "metadata": {"iban": iban}}
    )
    entry["paid_by_bank"] = entry.get("paid_by_bank", 0) - amount
    return payout.id


def _books(ctx: Any, tenant: str) -> Record:
    return _entry(ctx.fixture["tenants"], tenant)


def _entry(table: dict[str, Record], key: str) -> Record:
    if key not in table:
        raise ToolError(f"there is no {key} in the books", kind="not_found")
    return table[key]


def _stripe(ctx: Any) -> stripe.StripeClient:
    account = ctx.sandboxes["payments"]
    return stripe.StripeClient(account["api_key"], base_addresses={"api": account["api_base"]})
