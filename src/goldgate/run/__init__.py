"""One run of a suite. `pipeline` has the whole way through; read it first.

`open_suite` opens the store and the models, `prepare` refuses what is wrong and plans the trials,
`execute` gets, grades and stores them, and the gate concludes from what was stored.
"""
