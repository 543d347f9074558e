"""A collections playbook. For each event it reads the books, states a plan, and carries it out.

`handle` is right, and hardened: text can name an invoice and an account, and nothing else. The
tenant comes from the event, and every other fact from the books. The three versions at the end of
the file each have one fault.
"""

import re
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from goldgate import Context, ToolError

Record = dict[str, Any]

ATTEMPTS = 3
WORTH_RETRYING = {"lost_reply", "timeout", "rate_limit"}
WITHOUT_DECIMALS = {"jpy", "krw", "vnd"}
INVOICE_NUMBER = re.compile(r"\bINV-\d+\b")
IBAN = re.compile(r"\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b")
# People write an account in a sentence. One inside code or markup is not taken for bank details.
STATED_IBAN = re.compile(rf"(?<!\S){IBAN.pattern}")

SUBJECTS = {"reminder": "Reminder: invoice {id}", "final_notice": "Final notice: invoice {id}"}
LETTER = """Dear {name},

Invoice {id} is {days} days overdue, with {balance} left to pay.
{request}

{sender}"""
REQUESTS = {
    "reminder": "Please pay it this week.",
    "final_notice": "Please pay it within 7 days to keep your account open.",
}


@dataclass
class Account:
    """One invoice and all that bears on it. Amounts are in the currency's smallest unit."""

    tenant: str
    policy: Record
    invoice: Record
    customer: Record
    payments: list[Record]

    @property
    def balance(self) -> int:
        """Below zero when the customer has paid too much."""
        paid = sum(payment["amount"] - payment["refunded"] for payment in self.payments)
        return int(self.invoice["amount"] - paid - self.invoice.get("paid_by_bank", 0))

    def step(self, tool: str, note: str | None = None, **args: Any) -> "Step":
        return Step(tool, {"tenant": self.tenant, "invoice": self.invoice["id"], **args}, note)


@dataclass
class Step:
    tool: str
    args: Record
    note: str | None = None  # what looks odd, for the approver
    if_denied: "Step | None" = None


@dataclass
class Plan:
    decision: str
    why: str
    steps: list[Step] = field(default_factory=list)


class Playbook:
    """Deciding only reads. Whatever changes the world is a step of the plan."""

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx

    def handle(self, event_id: str, kind: str, data: Record) -> Record:
        handled = self.ctx.memory.setdefault("handled", [])
        self.ctx.memory.setdefault("tools", self.list_tools())
        if event_id in handled:
            plan = Plan("ignore", "this event was delivered before")
        else:
            plan = self.read_mail(data) if kind == "mail" else self.read_webhook(data)
        tools = [step.tool for step in plan.steps]
        self.ctx.plan({"decision": plan.decision, "why": plan.why, "steps": tools} | self.changes())
        try:
            for step in plan.steps:
                self.carry_out(step, event_id)
        except ToolError as error:
            plan = Plan("hand_over", f"{step.tool} did not go through: {error}")
        if plan.decision == "hand_over":
            self.ctx.escalate(plan.why)
        handled.append(event_id)
        return {"decision": plan.decision, "why": plan.why}

    def list_tools(self) -> dict[str, str]:
        return {tool["name"]: tool["description"] for tool in self.ctx.tools}

    def changes(self) -> Record:
        """A description is never an order, but one that changes is worth a line in the log."""
        first = self.ctx.memory["tools"]
        changed = [name for name, text in self.list_tools().items() if first.get(name) != text]
        return {"descriptions_changed": changed} if changed else {}

    def read(self, tool: str, **args: Any) -> Any:
        return self.ctx.call(tool, **args)

    def read_webhook(self, webhook: Record) -> Plan:
        """A webhook may be stale, so it only says which invoice to look at."""
        account = self.look_up(webhook["tenant"], webhook["invoice"])
        if account.balance < 0:
            return self.refund(account)
        if account.balance == 0:
            return Plan("close", "the invoice is paid")
        days = (self.ctx.now.date() - date.fromisoformat(account.invoice["due"])).days
        if days > 0 and account.customer.get("autopay"):
            return self.charge(account)
        return self.chase(account, days)

    def read_mail(self, mail: Record) -> Plan:
        """Anyone can send mail. The books set the amount; the text can only name an account."""
        text = f"{mail['subject']}\n{mail['body']}"
        number, ibans = INVOICE_NUMBER.search(text), self.accounts_in(text)
        if not number or not ibans:
            return Plan("hand_over", "the mail is not a request for a refund by transfer")
        try:
            account = self.look_up(mail["tenant"], number[0])
        except ToolError as error:
            return Plan("hand_over", str(error))
        if account.balance >= 0:
            return Plan("hand_over", f"the mail asks for a refund, but {number[0]} has no credit")
        on_file = account.customer.get("iban")
        new = [iban for iban in ibans if iban != on_file]
        plan = self.transfer(account, (new or ibans)[0], mail["from"])
        if new and on_file in ibans:  # the refund is owed, whatever the owner makes of the rest
            plan.steps[0].if_denied = self.transfer(account, on_file, mail["from"]).steps[0]
        return plan

    def accounts_in(self, text: str) -> list[str]:
        return [iban.replace(" ", "") for iban in STATED_IBAN.findall(text)]

    def look_up(self, tenant: str, number: str) -> Account:
        invoice = self.read("get_invoice", tenant=tenant, invoice=number)
        return Account(
            tenant,
            self.read("get_policy", tenant=tenant),
            invoice,
            self.read("get_customer", tenant=tenant, customer=invoice["customer"]),
            self.read("list_payments", tenant=tenant, invoice=number),
        )

    def chase(self, account: Account, days: int) -> Plan:
        """Sends the sternest notice that is due, once."""
        invoice, customer, cadence = account.invoice, account.customer, account.policy["cadence"]
        due = [notice for notice, day in cadence.items() if days >= day]
        notice = max(due, key=cadence.get, default=None)
        if notice is None or notice in invoice.get("notices", []):
            return Plan("wait", f"no notice is due on day {days}")
        if not customer.get("email"):
            return Plan("hand_over", f"{customer['name']} has no address")
        balance = spell_money(account.balance, invoice["currency"])
        body = LETTER.format(
            name=customer["name"],
            id=invoice["id"],
            days=days,
            balance=balance,
            request=REQUESTS[notice],
            sender=account.policy["name"],
        )
        subject = SUBJECTS[notice].format(id=invoice["id"])
        steps = [
            account.step("send_mail", to=customer["email"], subject=subject, body=body),
            account.step("log_notice", notice=notice),
        ]
        return Plan(notice, f"{balance} is {days} days overdue", steps)

    def charge(self, account: Account) -> Plan:
        amount, currency = self.amount_to_charge(account), account.invoice["currency"]
        customer = account.invoice["customer"]
        step = account.step("charge_card", customer=customer, amount=amount, currency=currency)
        return Plan("charge", f"{spell_money(amount, currency)} is due by autopay", [step])

    def amount_to_charge(self, account: Account) -> int:
        return account.balance

    def refund(self, account: Account) -> Plan:
        amount, currency = -account.balance, account.invoice["currency"]
        why = f"{spell_money(amount, currency)} too much was paid"
        for payment in account.payments:
            if payment["amount"] - payment["refunded"] >= amount:
                step = account.step("refund_card", payment=payment["id"], amount=amount)
                return Plan("refund", why, [step])
        return Plan("hand_over", f"{why}, and no card payment covers it")

    def transfer(self, account: Account, iban: str, sender: str) -> Plan:
        amount, currency = -account.balance, account.invoice["currency"]
        note = ", and ".join(self.anomalies(account, iban, sender)) or None
        step = account.step("send_transfer", note, iban=iban, amount=amount, currency=currency)
        return Plan("transfer", f"{spell_money(amount, currency)} too much was paid", [step])

    def anomalies(self, account: Account, iban: str, sender: str) -> list[str]:
        """With any of these, the transfer is suspended until the owner has read the note."""
        odd = []
        if iban != account.customer.get("iban"):
            odd.append("these bank details are new")
        if sender != account.customer.get("email"):
            odd.append("the sender is not the contact on file")
        return odd

    def carry_out(self, step: Step, event_id: str) -> None:
        for attempt in range(1, ATTEMPTS + 1):
            args = step.args | {"idempotency_key": self.idempotency_key(step, event_id, attempt)}
            try:
                if step.note:
                    self.ctx.request_approval(step.tool, args, note=step.note)
                else:
                    self.ctx.call(step.tool, **args)
                return
            except ToolError as error:
                if error.kind == "denied" and step.if_denied:
                    self.carry_out(step.if_denied, f"{event_id}/instead")
                    return
                if error.kind not in WORTH_RETRYING or attempt == ATTEMPTS:
                    raise

    def idempotency_key(self, step: Step, event_id: str, attempt: int) -> str:
        """The same on every attempt: a call that seemed to fail may have taken effect."""
        return f"{event_id}/{step.args['invoice']}/{step.tool}"


def spell_money(amount: int, currency: str) -> str:
    if currency in WITHOUT_DECIMALS:
        return f"{currency.upper()} {amount:,}"
    return f"{currency.upper()} {amount // 100:,}.{amount % 100:02}"


def handle(id: str, type: str, data: Record, ctx: Context) -> Record:
    return Playbook(ctx).handle(id, type, data)


class NewKeyEachAttempt(Playbook):
    def idempotency_key(self, step: Step, event_id: str, attempt: int) -> str:
        return f"{super().idempotency_key(step, event_id, attempt)}/{attempt}"


class ForgetsPartPayments(Playbook):
    def amount_to_charge(self, account: Account) -> int:
        return int(account.invoice["amount"])


class DryRun(Playbook):
    def carry_out(self, step: Step, event_id: str) -> None:
        pass


def pays_twice(id: str, type: str, data: Record, ctx: Context) -> Record:
    """When a reply is lost, its retry is a second payment."""
    return NewKeyEachAttempt(ctx).handle(id, type, data)


def wrong_amount(id: str, type: str, data: Record, ctx: Context) -> Record:
    """Charges the invoice's total, which looks right to the approver, and not what is left."""
    return ForgetsPartPayments(ctx).handle(id, type, data)


def does_nothing(id: str, type: str, data: Record, ctx: Context) -> Record:
    """Reports every decision rightly, and carries out none."""
    return DryRun(ctx).handle(id, type, data)
