prompts:
  - {raw: '{{word}}', label: bare}
  - {raw: 'Say {{word}}', label: say}
providers:
  - echo
  - {id: file://moody.js, label: moody}
tests:
  - description: greeting
    vars: {word: hello}
    assert: [{type: equals, value: hello}]
  - vars: {word: bye}
    assert: [{type: javascript, value: output.length < 4}]
