# The invoices and their vendors are made up.
- id: paper
  input: {invoice: {$file: paper.pdf}}
  expected:
    vendor: Alder Paper Supply
    number: '00417'
    date: 2026-03-04
    order: 'PO-1188'
    currency: USD
    total: 186.40
    lines:
      - {quantity: 10, item: Copy paper A4, amount: 54.90}
      - {quantity: 2, item: 'Toner, black', amount: 131.50}
- id: hosting
  input: {invoice: {$file: hosting.pdf}}
  expected:
    vendor: Birch Hosting
    number: 'BH-2026-031'
    date: 2026-03-01
    order: null
    currency: USD
    total: 1233.25
    lines:
      - {quantity: 3, item: Virtual server, amount: 1260.00}
      - {quantity: 1, item: Backup storage, amount: 48.25}
      - {quantity: 1, item: Credit for downtime, amount: -75.00}
- id: tools
  input: {invoice: {$file: tools.pdf}}
  expected:
    vendor: Eiche Werkzeuge GmbH
    number: 'R-7730'
    date: 2026-02-17
    order: null
    currency: EUR
    total: 1243.80
    lines:
      - {quantity: 4, item: Akkuschrauber, amount: 1196.00}
      - {quantity: 20, item: Bohrer 6 mm, amount: 47.80}
- id: catering
  input: {invoice: {$file: catering.pdf}}
  expected:
    vendor: Cedar Catering
    number: 'C-552'
    date: 2026-01-09
    order: '7741'
    currency: GBP
    total: 985.00
    lines:
      - {quantity: 40, item: Lunch, amount: 480.00}
      - {quantity: 40, item: Lunch, amount: 480.00}
      - {quantity: 1, item: Delivery, amount: 25.00}
- id: freight
  input: {invoice: {$file: freight.pdf}}
  tags: [two-pages]
  expected:
    vendor: Dogwood Freight
    number: 'DF-90412'
    date: 2026-02-23
    order: '7802'
    currency: USD
    total: 978.60
    lines:
      - {quantity: 2, item: 'Pallet, road', amount: 640.00}
      - {quantity: 1, item: Fuel surcharge, amount: 57.60}
      - {quantity: 1, item: Customs clearance, amount: 185.00}
      - {quantity: 3, item: Storage day, amount: 96.00}
- id: furniture
  input: {invoice: {$file: furniture.pdf}}
  tags: [two-pages]
  expected:
    vendor: Fir Office Furniture
    number: '2026/118'
    date: 2026-04-02
    order: null
    currency: EUR
    total: 4134.00
    lines:
      - {quantity: 6, item: Desk, amount: 2340.00}
      - {quantity: 6, item: Chair, amount: 1494.00}
      - {quantity: 1, item: Assembly, amount: 300.00}
