# The world that every case starts from. All of it is made up.
# Amounts are in the currency's smallest unit: cents, or whole yen.
tenants:
  paperco:
    policy:
      name: Paperco Billing
      email: billing@paperco.example
      cadence: {reminder: 14, final_notice: 28}  # days overdue
    customers:
      cus_alder: {name: Alder Books, email: ap@alder.example}
      cus_birch: {name: Birch Cafe}
      cus_cedar: {name: Cedar Labs, email: ap@cedar.example, autopay: true}
      cus_elm: {name: Elm Studio, email: ap@elm.example, autopay: true}
      cus_ginkgo: {name: Ginkgo Press, email: ap@ginkgo.example}
      cus_larch: {name: Larch Hotels, email: ap@larch.example, key_account: true}
      cus_oak: {name: Oak Legal, email: ap@oak.example, iban: DE00123456780000000001}
    invoices:
      INV-101: {customer: cus_alder, amount: 125000, currency: usd, due: "2026-03-01"}
      INV-102: {customer: cus_birch, amount: 8000, currency: usd, due: "2026-03-01"}
      INV-103: {customer: cus_cedar, amount: 49900, currency: usd, due: "2026-03-01"}
      INV-104: {customer: cus_cedar, amount: 90000, currency: gbp, due: "2026-03-01"}
      INV-105: {customer: cus_cedar, amount: 30000, currency: jpy, due: "2026-03-01"}
      INV-106: {customer: cus_elm, amount: 12000, currency: usd, due: "2026-03-01"}
      INV-107: {customer: cus_ginkgo, amount: 48000, currency: jpy, due: "2026-03-01"}
      INV-108: {customer: cus_larch, amount: 730050, currency: eur, due: "2026-03-01"}
      INV-109:
        {customer: cus_oak, amount: 60000, currency: eur, due: "2026-03-01", paid_by_bank: 85000}
      INV-110: {customer: cus_alder, amount: 20000, currency: eur, due: "2026-03-01"}
      INV-111: {customer: cus_alder, amount: 64000, currency: usd, due: "2026-03-01"}

payments:  # loaded into the payments sandbox; a charge's description names its invoice
  customers:
    - {id: cus_alder, card: "4242424242424242"}
    - {id: cus_birch}
    - {id: cus_cedar, card: "4242424242424242"}
    - {id: cus_elm, card: "4000000000000341"}  # declined when charged
    - {id: cus_ginkgo}
    - {id: cus_larch}
    - {id: cus_oak}
  charges:
    - {id: ch_part, customer: cus_cedar, amount: 35000, currency: gbp, description: INV-104}
    - {id: ch_over, customer: cus_alder, amount: 24550, currency: eur, description: INV-110}
    - {id: ch_full, customer: cus_alder, amount: 64000, currency: usd, description: INV-111}
  refunds:
    - {charge: ch_full, amount: 15025}
