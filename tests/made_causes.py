"""Causes for results that no store holds, so that users' text reaches each part of a report."""

from goldgate.records.causes import Cause, TrialRef


def list_causes(results):
    return [
        Cause(
            title=f"The answer is {group.answered or group.reason}",
            trials=group.trials,
            case_count=group.trials,
            cases=group.cases,
            accuracy_lost=0.1,
            example=TrialRef(results.run, group.cases[0], 0),
            reason=group.reason,
            rerun=group.rerun,
            shared=[f"tag `{group.cases[0]}`: 2 of these 2"],
        )
        for group in results.improvement_opportunities.failures
    ]
