prompts: ['{{word}}']
providers: [echo]
tests:
  - {description: unasserted, vars: {word: one}}
  - {description: twin, vars: {word: two}, assert: [{type: equals, value: two}]}
  - {description: twin, vars: {word: two}, assert: [{type: equals, value: three}]}
  - description: dead judge
    vars: {word: bye}
    assert: [{type: llm-rubric, value: Says bye, provider: file://moody.js}]
