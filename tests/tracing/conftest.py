from stores import location

__all__ = ["location"]
