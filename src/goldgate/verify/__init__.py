"""`goldgate verify`: runs a suite, and checks that its test was not rewritten to pass."""
