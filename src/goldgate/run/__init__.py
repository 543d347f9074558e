"""One run of a suite. `pipeline` calls each step in order; read it first.

`open_suite` opens the store and the models, `prepare` rejects bad input and plans the trials,
`execute` gets, grades and stores them, and the gate concludes from what was stored.
"""
