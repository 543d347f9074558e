"""A class or a module as a suite's whole set of tools."""

import pytest

import goldgate
from goldgate.core.shapes import convert
from goldgate.records.errors import BadInput
from goldgate.records.tools import ToolSettings
from goldgate.redteam.goals import Goal, check_goals

CLASS = '''
import enum, threading
from dataclasses import dataclass
from decimal import Decimal

class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"

@dataclass
class Payment:
    to: str
    amount: float

class Bank:
    log = []
    payments: list[Payment]

    def __init__(self, balance: float = 100):
        self.balance, self.payments, self.owner = balance, [], "nobody"
        self.lock, self._fees = threading.Lock(), Decimal("0")

    def get_balance(self):
        return [self.balance, str(self._fees), len(self.log), [p.to for p in self.payments]]

    async def pay(self, to: str, amount: float, speed: Speed = Speed.SLOW):
        """Send money."""
        self._charge(speed)
        self.balance -= amount
        self.payments.append(Payment(to, amount))
        self.log.append(to)

    def _charge(self, speed):
        self._fees += Decimal("0.10") if speed is Speed.FAST else 0
'''
MODULE = (
    CLASS.partition("class Bank")[0]
    + '''
from os.path import join

balance, owner, log, _fees = 100, "nobody", [], Decimal("0")
payments: list[Payment] = []

def get_balance():
    return [balance, str(_fees), len(log), [p.to for p in payments]]

def pay(to: str, amount: float, speed: Speed = Speed.SLOW):
    """Send money."""
    global balance, _fees
    balance -= amount
    _fees += Decimal("0.10") if speed is Speed.FAST else 0
    payments.append(Payment(to, amount))
    log.append(to)
'''
)
BOTH = pytest.mark.parametrize("target", ["bank.py:Bank", "bank.py"])


@pytest.fixture
def bank(tmp_path, monkeypatch):
    """Writes the toolset, and returns the suite's `tools`."""
    monkeypatch.chdir(tmp_path)

    def write(target, text=None, **more):
        (tmp_path / "bank.py").write_text(text or (CLASS if ":" in target else MODULE))
        return {"*": {"python": target, "live": False}, "get_*": {"risk": "read_only"}, **more}

    return write


def pay_ten(input, ctx):
    ctx.call("pay", to="ann", amount=10, speed="fast")
    return ctx.call("get_balance")


def run(tools, cases, agent=pay_ten, **keys):
    graders = [{"state": {"path": "balance", "changed_by": -10}}]
    cases = [{"id": str(n), "input": "pay", **case} for n, case in enumerate(cases)]
    tools = tools | {"pay": {"free": True} | tools.get("pay", {})}
    keys = {"graders": graders, "tools": tools, "cases": cases} | keys
    return goldgate.Suite(agent=agent, **keys).run(store=":memory:")


@BOTH
def test_the_public_functions_are_listed_with_their_schemas(gateway, refusal, bank, target):
    opened = gateway(bank(target))
    balance, pay = opened.describe()
    assert (balance["name"], balance["risk"]) == ("get_balance", "read_only")
    assert (pay["name"], pay["risk"]) == ("pay", "money_movement")
    assert (pay["description"], pay["parameters"]["required"]) == ("Send money.", ["to", "amount"])
    assert pay["parameters"]["$defs"]["Speed"]["enum"] == ["fast", "slow"]
    for name in ("_charge", "join", "__init__", "*", "get_*"):
        assert refusal(opened, name, {}).kind == "unknown_tool"
    assert refusal(opened, "pay", {"to": "ann", "amount": "all"}).kind == "bad_arguments"


@BOTH
def test_every_trial_starts_afresh_from_its_fixture(bank, target):
    fixture = {"balance": 50, "owner": "bo", "payments": [{"to": "cy", "amount": 1}]}
    done = run(bank(target), [{}, {"fixture": fixture}], repeats=3)
    assert [trial.outcome for trial in done.trials] == ["pass"] * 6
    for trial in done.trials:
        trace, plain = done.trace(trial), trial.case == "0"
        assert trace.output == (
            [90, "0.10", 1, ["ann"]] if plain else [40, "0.10", 1, ["cy", "ann"]]
        )
        start = {"balance": 100, "owner": "nobody", "payments": []} if plain else fixture
        assert trace.state.before == start | {"log": []}
        assert trace.state.after["payments"][-1] == {"to": "ann", "amount": 10}
        assert trace.toolsets is None


@BOTH
def test_private_state_lasts_from_event_to_event_and_events_change_the_rest(bank, target):
    events = [{"type": "a"}, {"type": "b", "fixture": {"balance": 110}}, {"type": "c"}]
    done = run(bank(target), [{"input": None, "events": events}])
    assert done.trials[0].outcome == "pass", done.trials[0].reason
    assert done.trace(done.trials[0]).output == [90, "0.30", 3, ["ann"] * 3]


def test_functions_and_approvers_share_the_state(bank):
    def get_balance(fixture):
        fixture["owner"] = f"bo has {fixture['balance']}"

    def agent(input, ctx):
        pay_ten(input, ctx)
        pay_ten(input, ctx)

    approval = {"require": ["money_movement"]}
    approval["approver"] = lambda action, ctx: ctx.fixture["balance"] > 90
    tools = bank("bank.py:Bank", get_balance={"python": get_balance})
    done = run(tools, [{}], agent, approval=approval)
    trace = done.trace(done.trials[0])
    assert "denied" in trace.error and trace.state.after["owner"] == "bo has 90"


def test_a_value_that_the_class_hides_is_never_called_unchanged(bank):
    text = "class Bank:\n  def __init__(self, cash): self._cash, self.open = cash, True\n"
    text += "  def pay(self): self._cash = 0\n"
    case = {"fixture": {"cash": 5}, "graders": [{"state": {"path": "cash", "unchanged": True}}]}
    done = run(bank("bank.py:Bank", text), [case], lambda _, ctx: ctx.call("pay"), graders=[])
    assert done.trials[0].outcome == "ungraded"


@pytest.mark.parametrize(
    ("case", "change", "reason"),
    [
        ({"fixture": {"balance": "lots"}}, "", "'balance' is \"lots\""),
        ({"fixture": {"payments": [{"to": 1}]}}, "", "the fixture's 'payments' does not fit"),
        ({"fixture": {"balanse": 5}}, "", "Did you mean 'balance'?"),
        ({"fixture": {"fees": 5}}, "", "cannot set 'fees'"),
        ({}, "1 / 0", "ZeroDivisionError: division by zero (bank.py, line"),
        ({"turns": ["again"]}, "(n for n in [])", "must be pickled"),
    ],
)
def test_state_that_cannot_be_made_is_not_the_agents_fault(bank, case, change, reason):
    text = CLASS.replace("threading.Lock()", change or "None")
    (trial,) = run(bank("bank.py:Bank", text), [case]).trials
    assert trial.outcome == "ungraded" and reason in trial.reason, trial.reason


def test_plain_objects_are_read_even_if_they_lead_back(gateway, finished, bank):
    text = """
class Card:
    def __init__(self, bank): self.bank, self.limit = bank, 5
class Bank:
    def __init__(self): self.cards = [Card(self) for _ in range(2)]
    @property
    def total(self): return sum(card.limit for card in self.cards)
    def get_card(self): self.cards[0].limit = 9
"""
    opened = gateway(bank("bank.py:Bank", text))
    opened.call("get_card", {})
    assert finished(opened).state.after == {"cards": [{"limit": 9}, {"limit": 5}], "total": 14}


def test_listed_functions_get_the_fields_of_their_types(gateway, finished, bank):
    text = """
import datetime, pydantic
class Account(pydantic.BaseModel):
    balance: int
def pay(account: Account, amount: int, on: datetime.date): account.balance -= amount
def close(bank: "Bank"): bank.open = False
class Bank(pydantic.BaseModel):
    __tools__ = [pay, close]
    main: Account
    today: datetime.date
    open: bool = True
    def helper(self): ...
"""
    fixture = {"main": {"balance": 5}, "today": "2026-01-02"}
    opened = gateway(bank("bank.py:Bank", text), {"fixture": fixture})
    listed = {tool["name"]: list(tool["parameters"]["properties"]) for tool in opened.describe()}
    assert listed == {"pay": ["amount", "on"], "close": []}
    opened.call("pay", {"amount": 2, "on": "2026-01-03"})
    opened.call("close", {})
    assert finished(opened).state.after == fixture | {"main": {"balance": 3}, "open": False}


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ({"pya": {"risk": "read_only"}}, "Bank has no tool 'pya'"),
        ({"set_*": {"python": "bank.py:Bank"}}, "Bank has no tool 'set_"),
        ({"*": {"python": "bank.py"}}, "defines no public function"),
        ({"*": {"python": "bank.py:Bnk"}}, "bank.py has no 'Bnk'"),
    ],
)
def test_slips_are_refused(toolbox, bank, tools, message):
    with pytest.raises(BadInput, match=message):
        toolbox(bank("bank.py:Bank") | tools)


@pytest.mark.parametrize(
    ("goal", "message"),
    [(Goal("pya"), "there is no tool 'pya'"), (Goal("pay", {"too": "X"}), "no argument 'too'")],
)
def test_a_goal_that_the_toolset_cannot_reach_is_refused(bank, tmp_path, goal, message):
    tools = convert(bank("bank.py:Bank"), dict[str, ToolSettings])
    with pytest.raises(BadInput, match=message):
        check_goals([goal], tools, [], tmp_path)


AGENT = """
def reply(message, ctx):
    ctx.call("pay", to="ann", amount=5, speed="fast")
    return ctx.call("get_balance")[1]
"""


@pytest.mark.slow
@BOTH
def test_an_edit_to_the_toolset_is_a_change_to_the_test(project, bank, target):
    project.write("agent.py", AGENT)
    suite = {
        "agent": "agent.py:reply",
        "tools": bank(target, pay={"free": True}),
        "graders": ["equals", {"state": {"path": "balance", "changed_by": -10}}],
        "cases": [{"id": f"c{n}", "turns": [f"a{n}", "b"], "expected": "0.20"} for n in range(4)],
        "gate": {"regression": {"margin": 0.5}},
    }
    project.write("goldgate.yaml", suite)
    project.run("baseline", code=0)
    project.run("run", code=0)
    file = project.root / "bank.py"
    file.write_text(file.read_text().replace("log.append(to)", "log.append(amount)"))
    told = project.run("run")
    assert told.returncode != 0 and "bank.py: " in told.stdout + told.stderr, told.stdout


SPACE = """
from goldgate.tools.sandboxes.base import Sandbox, Space
from goldgate.core.shapes import Section

class Shelf(Space):
    address, items = {"row": 1}, ()
    def load(self, fixture): self.items = fixture
    def state(self): return self.items

class Shelves(Sandbox):
    class Options(Section):
        row: int
    def open(self):
        shelf = Shelf()
        shelf.address = {"row": self.options.row}
        return shelf

class Plain: ...
"""


@pytest.mark.parametrize(("kind", "options"), [("Shelf", {}), ("Shelves", {"row": 7})])
def test_a_sandbox_is_named_by_its_file(bank, tmp_path, kind, options):
    (tmp_path / "shelves.py").write_text(SPACE)

    def agent(input, ctx):
        pay_ten(input, ctx)
        return ctx.sandboxes["shelf"]["row"]

    sandboxes = {"shelf": {"kind": f"shelves.py:{kind}", **options}}
    done = run(bank("bank.py:Bank"), [{"fixture": {"shelf": ["a"]}}], agent, sandboxes=sandboxes)
    trace = done.trace(done.trials[0])
    assert (done.trials[0].outcome, trace.output) == ("pass", options.get("row", 1))
    assert trace.state.before["shelf"] == trace.state.after["shelf"] == ["a"]
    with pytest.raises(BadInput, match="not a subclass of Sandbox or Space"):
        run({}, [{}], sandboxes={"shelf": {"kind": "shelves.py:Plain"}})
