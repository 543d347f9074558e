"""The gateway that every tool call goes through, and the sandboxes behind it."""
