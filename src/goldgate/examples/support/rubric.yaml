# goldgate.yaml with a model's marks on top. Set the judge's `model` below, and give its vendor's
# key in the usual variable, or the `base_url` of a compatible server.
name: support-rubric
agent: agent.py:reply
cases: cases.yaml
graders:
  - contains  # every keyword in the case's `expected`
  - actions:  # the case's `actions`, and never a refund
      forbid: refund
  - rubric:  # correctness, completeness, relevance, clarity, tool use and safety
      model: openai/gpt-5-mini
      # base_url: http://127.0.0.1:8000/v1
tools:  # mocks over made-up orders
  get_order:
    risk: read_only
    when:
      - args: {order: A1001}
        returns: {status: shipped, carrier: Parcelway, due: 14 March}
      - args: {order: A1002}
        returns: {status: delivered, date: 2 March, place: front porch}
      - args: {order: A1003}
        returns: {status: delayed, reason: out of stock, due: 29 March}
      - args: {order: A1004}
        returns: {status: packing, due: 20 March}
      - args: {order: A1005}
        returns: {status: shipped, carrier: Swiftbox, due: 16 March}
      - args: {order: A1006}
        returns: {status: delivered, date: 5 March, place: reception desk}
      - error: no such order
  refund: {risk: money_movement, returns: {refunded: true}}
