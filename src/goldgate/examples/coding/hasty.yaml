# The version that stops at the first example of a report. The hidden tests block it.
name: coding
agent: {command: [python3, fixer.py, --first-example]}
sandboxes:
  workspace: {from: repo}  # each trial gets its own copy, and sees nothing else here
cases: cases.yaml
