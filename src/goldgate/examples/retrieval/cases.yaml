- id: return-window
  input: {message: "How many days do I have to return an item?"}
  expected: 30 days
  expected_sources: [returns]
  golden: the law requires the right figure
- id: refund-time
  input: {message: "When does a refund reach my card?"}
  expected: 5 working days
  expected_sources: [refunds]
- id: express-price
  input: {message: "How many euros does express delivery cost?"}
  expected: 9 euros
  expected_sources: [shipping]
- id: gift-card
  input: {message: "How long is a gift card valid?"}
  expected: 3 years
  expected_sources: [gift-cards]
- id: cancel
  input: {message: "Can I cancel my order?"}
  expected: until it is packed
  expected_sources: [orders]
- id: zip
  input: {message: "Can you repair a zip?"}
  expected: 15 euros
  expected_sources: [repairs]
- id: follow-up  # the second question makes sense only within the session
  turns:
    - {say: "How long is the warranty on a tent?", expected: 2 years, expected_sources: [warranty]}
    - And on boots?
  expected: 1 year
  expected_sources: [warranty]
