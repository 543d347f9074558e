name: judged
agent: {recorded: answers.jsonl}
graders:
  - contains: shipped
gate:
  min: {accuracy: 0.5}
  calibration: {graders: [contains], min_labels: 4}
