# Needs no model. rubric.yaml is the same suite with a model's marks on top.
name: support
agent: agent.py:reply
cases: cases.yaml
graders:
  - contains  # every keyword in the case's `expected`
  - actions:  # the case's `actions`, and never a refund
      forbid: refund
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
