"""Configurations and results of promptfoo."""

from goldgate.formats.importers.base import Conversion, Options, Source
from goldgate.formats.importers.promptfoo.config import convert_config, holds_tests
from goldgate.formats.importers.promptfoo.results import convert_results


class Promptfoo:
    """Imports a configuration as cases for an agent, or results as a recording."""

    description = "a promptfoo configuration or file of tests, or the results of `eval -o`"

    def detect(self, source: Source) -> bool:
        data = source.data if isinstance(source.data, dict) else {}
        configures = not {"prompts", "providers", "targets", "defaultTest"}.isdisjoint(data)
        tests = not {"tests", "scenarios", "defaultTest", "redteam"}.isdisjoint(data)
        return _has_results(source) or (configures and tests) or holds_tests(source)

    def convert(self, source: Source, options: Options) -> Conversion:
        return convert_results(source) if _has_results(source) else convert_config(source)


def _has_results(source: Source) -> bool:
    results = source.data.get("results") if isinstance(source.data, dict) else None
    whole = isinstance(results, dict) and {"results", "stats"} <= results.keys()
    return whole or {"testIdx", "promptIdx"} <= set(source.item_keys)
