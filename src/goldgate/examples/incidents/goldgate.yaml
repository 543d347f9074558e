name: incidents
agent: triage.py:v2  # triage.py:v1 has the bug
cases: incidents.yaml
graders:
  - equals: {field: root_cause}
gate:
  min: {accuracy: 0.8, f1: 0.85}
  max: {false_positive_rate: 0.2, mean_seconds: 300}
  slices:
    happy_path: {min: {accuracy: 0.95}}
    edge: {min: {accuracy: 0.7}}
    unknown: {min: {escalation_rate: 1}}
