name: documents
agent: reader.py:read  # first_page_only is blocked
cases: cases.yaml
graders:
  - fields:
      types: {number: exact}
  - equals: {field: vendor, name: vendor}
gate:
  min:
    vendor: 1
    fields.f1: 0.95
    fields.precision: 1  # nothing is made up
    fields.total.f1: 1
    fields.lines.amount.recall: 1
