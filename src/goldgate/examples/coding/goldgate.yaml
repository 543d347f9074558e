# Needs no model, but it needs bubblewrap. hasty.yaml is the same suite with a version that is blocked.
name: coding
agent: {command: [python3, fixer.py]}
sandboxes:
  workspace: {from: repo}  # each trial gets its own copy, and sees nothing else here
cases: cases.yaml
