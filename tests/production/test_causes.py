import time

from goldgate.examples import showcase
from goldgate.production.intake import Intake
from goldgate.production.monitor import monitor
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig


def test_failures_in_production_are_grouped_by_their_first_wrong_step(project):
    config, store = (
        SuiteConfig.read(project.write("s.yaml", {"name": "s"})),
        Store(None, project.root),
    )
    now = time.time()
    entries = list(showcase.production(now))[-200:]
    newest = next(entry["time"] for entry in reversed(entries))
    entries += [
        {"id": f"x{n}", "time": newest, "error": f"cannot find order {n}", "tenant": "shop-c"}
        for n in range(9)
    ]
    Intake(config, store).take(("", entry) for entry in entries)
    first, second, *_ = monitor(config, store, as_of=now, notify=False).causes
    assert first.title == "`refund` is called with the wrong `amount`"
    assert (second.title, second.traces) == ("The agent crashes: cannot find order N", 9)
    assert second.shared[0].startswith('`tenant` is "shop-c": 9 of these 9, and 0 of')
