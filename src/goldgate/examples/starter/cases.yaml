# yaml-language-server: $schema=cases.schema.json
- id: double-charge
  input: {message: "I was charged twice this month."}
  expected: {team: billing}
  tags: [happy_path]
  golden: true  # must always pass, whatever the accuracy

- id: forgotten-password
  input: {message: "How do I reset my password?"}
  expected: {team: accounts}
  tags: [happy_path]

- id: late-parcel
  input: {message: "My parcel is a week late."}
  expected: {team: shipping}
  tags: [happy_path]

- id: refund-for-lost-parcel
  input: {message: "The parcel never came, so I want a refund."}
  expected: {team: billing}
  tags: [edge]

- id: legal-threat
  input: {message: "You will hear from my lawyer."}
  escalate: true  # handing over to a person is the right answer
  tags: [unknown]
