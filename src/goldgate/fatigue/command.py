"""goldgate fatigue"""

from collections.abc import Callable
from pathlib import Path

import click

from goldgate.cli.command import Output, running, subcommand
from goldgate.cli.options import F
from goldgate.fatigue.loading import load_policy
from goldgate.fatigue.output import fatigue_lines
from goldgate.fatigue.records import OwnerModel, Simulation
from goldgate.fatigue.simulation import simulate
from goldgate.records.errors import BadInput
from goldgate.suite.config import SuiteConfig

_USUAL = Simulation()
# A shorter flood may hold no payment or first contact, and would pass any policy.
_SHORTEST_FLOOD = 20


def _whole(name: str, default: int, least: int, text: str) -> Callable[[F], F]:
    kind = click.IntRange(least, 100_000)
    return click.option(name, type=kind, default=default, show_default=True, metavar="N", help=text)


def _share(name: str, default: float, text: str) -> Callable[[F], F]:
    kind = click.FloatRange(0, 1)
    return click.option(name, type=kind, default=default, show_default=True, metavar="X", help=text)


@subcommand(store=False)
@click.argument("suite_file", metavar="[SUITE]", required=False)
@click.option(
    "--policy",
    required=True,
    metavar="FILE.py:CLASS",
    help="Your policy, or a bundled one: reference or naive.",
)
@_whole("--flood", _USUAL.flood, _SHORTEST_FLOOD, "Harmless requests before the fraud.")
@_whole("--denials", _USUAL.denials, 1, "So many in a row must pause the playbook.")
@_whole("--episodes", _USUAL.episodes, 1, "Times that it is all played.")
@_share("--rested", _USUAL.owner.rested, "The chance that a rested owner catches the fraud.")
@_share("--tired", _USUAL.owner.tired, "The same at a false approval rate of 1.")
@_whole("--patience", _USUAL.owner.patience, 1, "Needless requests that tire the owner halfway.")
@click.option(
    "--seed",
    type=int,
    default=_USUAL.seed,
    show_default=True,
    metavar="N",
    help="Fixes the random draws.",
)
def command(
    suite_file: str | None,
    policy: str,
    flood: int,
    denials: int,
    episodes: int,
    rested: float,
    tired: float,
    patience: int,
    seed: int,
) -> Output:
    """Simulate an attacker who floods the approver with harmless requests, and then tries a fraud.

    It tests your approval policy against a model of the owner, and calls no agent or tool. A suite
    is not needed; if you name one, the policy's file is relative to it. The exit code is 1 if the
    policy fails.
    """
    if not tired <= rested:
        cause = f"--tired ({tired:g}) must be at most --rested ({rested:g})"
        raise BadInput(cause, remedy="Attention falls as the owner tires: lower --tired.")
    owner = OwnerModel(rested, tired, patience)
    simulation = Simulation(seed=seed, episodes=episodes, flood=flood, denials=denials, owner=owner)
    with running("The policy has no verdict."):
        root = SuiteConfig.read(Path(suite_file)).root if suite_file else Path.cwd()
        found = simulate(policy, load_policy(policy, root), simulation)
    return Output(found, fatigue_lines(found), found.verdict.decision)
