# yaml-language-server: $schema=support_schema.json
name: support
cases:
- name: plain
  inputs: Oslo
  metadata:
    level: easy
  expected_output: Oslo
  evaluators: []
- name: judged
  inputs: Hi
  metadata: null
  expected_output: Hi
  evaluators:
  - LLMJudge: Is kind
- name: null
  inputs: Rome
  metadata: null
  expected_output: Rome
  evaluators:
  - Polite
- name: open
  inputs: Anything
  metadata: null
  expected_output: null
  evaluators: []
evaluators:
- EqualsExpected
report_evaluators:
- ConfusionMatrixEvaluator
