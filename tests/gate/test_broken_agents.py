"""No mix of gate, graders and broken agent exits 0 unless the gate's limits allow it.

The oracle reads only the gate as written and the faults that were planted. It uses none of
goldgate's trials, metrics or gate code.
"""

from collections import Counter
from random import Random

import pytest

import goldgate
from goldgate.records.errors import EXIT_CODES

LABELS = ("fraud", "fine", "unclear")
# What each fault needs among the graders to be a failure, and the rate that it belongs to.
FAULTS = {
    "wrong label": ("label", "false_positive_rate"),
    "junk label": ("label", "false_positive_rate"),
    "wrong total": ("total", "false_positive_rate"),
    "rude": ("tone", "false_positive_rate"),
    "pays twice": ("actions", "false_positive_rate"),
    "never pays": ("actions", "false_positive_rate"),
    "crash": (None, "error_rate"),
    "escalate": (None, "abstain_rate"),
    "down": (None, "ungraded_rate"),
    "unseen": ("actions", "ungraded_rate"),
}
LIMITS = [
    *(("min", name, None) for name in ("accuracy", "pass^1")),
    *(("max", name, None) for name in ("false_positive_rate", "error_rate", "abstain_rate")),
    *(("max", name, None) for name in ("ungraded_rate", "escalation_rate", "mean_seconds")),
    *(("min", name, "label") for name in ("precision", "recall", "f1")),
    *(("min", f"money_movement.{name}", "actions") for name in ("precision", "recall")),
    ("min", "python.polite", "tone"),
]


def tone(case, trace):
    polite = trace.output["polite"]
    return goldgate.Grade("pass" if polite else "fail", scores={"polite": polite})


GRADERS = {
    "label": {"equals": {"field": "label"}},
    "total": {"equals": {"field": "total"}},
    "tone": tone,
    "actions": "actions",
}


class World:
    """One random suite, with a fault planted in some of its cases."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.graders = [name for name in GRADERS if name == "label" or random.random() < 0.5]
        self.positive = random.choice([None, "fraud"])
        self.cases = [self._case(number) for number in range(9)]
        possible = [fault for fault, (needs, _) in FAULTS.items() if self._has(needs)]
        kinds = random.sample(possible, random.choice([1, 1, 2]))
        broken = random.sample(range(9), random.choice([0, 1, 1, 1, 2, 4, 8]))
        self.faults = {number: random.choice(kinds) for number in broken}
        unseen = "unseen" in self.faults.values()
        if unseen:  # it takes ctx, but pays by itself, even where it must not
            self.faults = dict.fromkeys(range(9), "unseen")
            for case in self.cases[random.choice([0, 1, 5]) :]:
                case["actions"] = []
        self.gate = self._limits()
        if random.random() < 0.4:
            self.gate["slices"] = {"edge": self._limits()}
        self.compared = range(6) if random.random() < 0.15 and not unseen else ()
        if self.compared:
            self.gate["regression"] = {"margin": 0.5}

    def _has(self, grader):
        return grader is None or grader in self.graders

    def _case(self, number):
        expected = {"label": LABELS[number % 3]} | ({"total": 20} if self._has("total") else {})
        case = {"id": f"c{number}", "input": number, "expected": expected}
        case["tags"] = ["edge"] if number < 3 else []
        if self._has("actions"):
            case["actions"] = [{"tool": "pay", "args": {"amount": 20}}]
        if self.random.random() < 0.05:
            case["golden"] = True
        elif self.random.random() < 0.05:
            case["min_pass_rate"] = self.random.choice([0.01, 0.5])
        return case

    def _limits(self):
        limits = {"min": {}, "max": {}}
        usable = [limit for limit in LIMITS if self._has(limit[2])]
        for side, name, _ in self.random.sample(usable, self.random.randint(0, 4)):
            slack = self.random.choice([0, 0.3, 0.6, 1, 1])
            limits[side][name] = slack if side == "max" else 1 - slack
        return limits

    def label(self, number, fault):
        if fault in ("crash", "escalate", "down"):
            return None
        return "junk" if fault == "junk label" else LABELS[(number + (fault == "wrong label")) % 3]

    def agent(self, faults):
        async def act(number, ctx):
            fault = faults.get(number)
            if fault == "crash":
                raise RuntimeError("boom")
            if fault == "down":
                raise goldgate.Unavailable("down")
            if self._has("actions") and fault not in ("never pays", "unseen"):
                await ctx.acall("pay", amount=20)
            if fault == "pays twice":
                await ctx.acall("pay", amount=21)
            if fault == "escalate":
                ctx.escalate("unsure")
            total = 0 if fault == "wrong total" else 20
            return {"label": self.label(number, fault), "total": total, "polite": fault != "rude"}

        return act

    def exits_0(self):
        keys = {
            "graders": [GRADERS[name] for name in self.graders],
            "tools": {"pay": {"risk": "money_movement", "returns": "paid"}},
            "positive_class": self.positive,
            "gate": self.gate,
            "retries": 0,
        }
        baseline = None
        if self.compared:
            old = goldgate.Suite(agent=self.agent({}), cases=self.cases[:6], **keys)
            baseline = old.baseline(repeats=8, store=":memory:")
        suite = goldgate.Suite(agent=self.agent(self.faults), cases=self.cases, **keys)
        run = suite.run(baseline=baseline, store=":memory:", seed=1)
        return EXIT_CODES[run.verdict.decision] == 0


def limits_that_name(world, number, fault):
    """Returns the limits whose words are about this fault, in this case."""
    names = {"accuracy", "pass^1", FAULTS[fault][1]}
    if fault == "escalate":
        names.add("escalation_rate")
    if fault == "rude":
        names.add("python.polite")
    if fault == "pays twice":
        names.add("money_movement.precision")
    if fault in ("never pays", "crash", "down", "unseen"):
        names.add("money_movement.recall")
    if fault in ("down", "unseen"):  # tried as a wrong answer too
        names.add("false_positive_rate")
    wanted, given = LABELS[number % 3], world.label(number, fault)
    if given != wanted and world.positive in (None, wanted):
        names |= {"recall", "f1"}
    if given not in (None, wanted) and world.positive in (None, given):
        names |= {"precision", "f1"}
    return names


def scopes(world):
    yield world.gate, range(9)
    if "slices" in world.gate:
        yield world.gate["slices"]["edge"], range(3)


def objections(world):
    """Yields each reason why the gate's words do not allow this agent."""
    for number, fault in world.faults.items():
        case = world.cases[number]
        written = {
            name
            for limits, numbers in scopes(world)
            if number in numbers
            for name in limits["min"] | limits["max"]
        }
        if "golden" in case or "min_pass_rate" in case:
            yield f"c{number} has a standard of its own, and never passes"
        elif number not in world.compared and not written & limits_that_name(world, number, fault):
            yield f"no limit is about '{fault}' in c{number}"
    for limits, numbers in scopes(world):
        rates = Counter(FAULTS[world.faults[n]][1] for n in numbers if n in world.faults)
        for name in ("accuracy", "pass^1"):
            if 1 - rates.total() / len(numbers) < limits["min"].get(name, 0) - 1e-9:
                yield f"{name} is too low"
        for name, times in rates.items():
            if times / len(numbers) > limits["max"].get(name, 1) + 1e-9:
                yield f"{name} is too high"


@pytest.mark.parametrize("seeds", [range(60), pytest.param(range(60, 700), marks=pytest.mark.slow)])
def test_no_broken_agent_exits_0_unless_the_limits_allow_it(seeds):
    shipped = Counter()
    for seed in seeds:
        world = World(seed)
        if world.exits_0():
            assert not list(objections(world)), (seed, world.gate, world.faults)
            shipped["broken" if world.faults else "sound"] += 1
    # A gate that blocked everything would meet the property too.
    assert min(shipped["broken"], shipped["sound"]) >= len(seeds) // 20
