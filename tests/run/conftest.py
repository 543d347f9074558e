from stores import location, store  # noqa: F401
