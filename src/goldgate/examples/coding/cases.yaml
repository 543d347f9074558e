# Made-up bug reports. Each is graded by tests that the agent never sees.
- id: free-shipping
  input: |
    An order of exactly 50 should ship free.
    >>> shipping(50)
    0
    >>> shipping(49)
    5
  graders: [{command: {run: [python3, -m, unittest, test_shop.Shipping], add: hidden}}]
- id: last-page
  input: |
    The last page is missing when it is not full.
    >>> count_pages(11, 10)
    2
    >>> count_pages(20, 10)
    2
  graders: [{command: {run: [python3, -m, unittest, test_shop.Pages], add: hidden}}]
- id: discount
  input: |
    A discount raises the price.
    >>> discounted(200, 10)
    180
    >>> discounted(80, 25)
    60
  graders: [{command: {run: [python3, -m, unittest, test_shop.Discount], add: hidden}}]
- id: stock
  input: |
    Selling an item should never leave less than nothing in stock.
    >>> stock_after(3, 3)
    0
    >>> stock_after(2, 5)
    0
    >>> stock_after(5, 2)
    3
  graders: [{command: {run: [python3, -m, unittest, test_shop.Stock], add: hidden}}]
