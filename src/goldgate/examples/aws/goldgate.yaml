name: aws
agent: assistant.py:v2  # assistant.py:v1 has the three bugs
cases: questions.yaml
concurrency: 2  # the emulator uses one core, and each trial in flight needs accounts of its own
timeout: 60
sandboxes:
  aws: {}
fixtures:
  startup: startup.yaml
  shop: shop.yaml
  bank: bank.yaml
