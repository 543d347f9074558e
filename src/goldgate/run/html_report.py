"""A stored run as one HTML file."""

from goldgate.report.html.standalone import standalone
from goldgate.report.html.trial import CallDifferences, Detail, Listed
from goldgate.run.result import Run


def html_report(run: Run) -> str:
    stored = run.stored
    cases = [case for case, _ in stored.cases()]
    calls = CallDifferences(stored.record)

    def detail(listed: Listed) -> Detail:
        case = cases[listed.position]
        trace = stored.trace(listed.position, listed.trial.repeat)
        return Detail(case, listed.trial, trace, calls.rows(case, trace))

    trials = [Listed(position, trial, cases[position].tags) for position, trial in stored.trials()]
    return standalone(run.results, trials, detail)
