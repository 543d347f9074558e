"""Says why a trace's actions are in doubt: an unknown item, or arguments not recorded."""

from collections.abc import Callable, Collection

from goldgate.core.text import format_names
from goldgate.records.trace import Trace

# Codes of the faults that miss a call, which may be the very item that was not understood.
FAULTS_OF_OMISSION = ("missing_action", "too_early")


def explain_unknown_types(trace: Trace, harmless: Collection[str]) -> str | None:
    """Return why no check on the trace's actions can pass, or None if nothing is in doubt."""
    unknown = [name for name in trace.unknown_types or () if name not in harmless]
    if not unknown:
        return None
    names = format_names([f"'{name}'" for name in unknown])
    return (
        f"the agent's actions are unknown, since its trace holds {names}, which goldgate cannot "
        f"read; if that is never a tool call, add `harmless: [{names}]` to the suite"
    )


def explain_unseen_arguments(trace: Trace, needs: Callable[[str], bool]) -> str | None:
    """Return why a check cannot pass, if it needs a tool's arguments and a call lacks them."""
    tools = {call.tool for call in trace.actions or () if call.args is None and needs(call.tool)}
    if not tools:
        return None
    return (
        f"the arguments of {format_names(sorted(tools))} are unknown; report them, or have the "
        "instrumentation record content"
    )
