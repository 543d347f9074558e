"""People's verdicts on answers, to hold graders against."""
