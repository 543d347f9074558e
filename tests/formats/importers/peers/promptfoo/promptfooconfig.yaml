description: Made-up answers, given back by the echo provider
prompts: ['{{answer}}']
providers: [echo]
assertionTemplates:
  calm: {type: not-contains, value: '!'}
defaultTest:
  vars: {city: Oslo}
  assert:
    - {type: not-icontains, value: sorry}
tests:
  - description: plain
    vars: {answer: Oslo}
    metadata: {level: easy}
    assert:
      - {type: equals, value: '{{ city }}'}
  - description: apology
    vars: {answer: [Sorry about Oslo, About Oslo, About Oslo!]}
    assert:
      - $ref: '#/assertionTemplates/calm'
      - type: assert-set
        assert: [{type: contains, value: '{{city}}'}]
  - description: excused
    vars: {answer: Sorry}
    options: {disableDefaultAsserts: true}
    assert: [{type: starts-with, value: Sor}, {type: equals, value: unheeded, weight: 0}]
  - description: all needed
    vars: {answer: file://cases/answer.txt}
    threshold: 0.9
    assert: [{type: equals, value: From a file}]
  - file://cases/table.csv
  - file://cases/*.yaml
  - file://cases/lines.jsonl
scenarios:
  - config: [{vars: {city: Bern}}, {vars: {city: Rome}}]
    tests:
      - vars: {answer: 'Bern or {{city}}'}
        assert: [{type: contains, value: Rome}]
