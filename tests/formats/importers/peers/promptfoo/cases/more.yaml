- vars: {answer: from YAML}
  assert: [{type: contains-all, value: [from, YAML]}]
