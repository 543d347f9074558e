# yaml-language-server: $schema=goldgate.schema.json
name: support
agent: agent.py:route
cases: cases.yaml
graders:
  - equals: {field: team}  # output.team against expected.team
gate:
  min: {accuracy: 0.8}
