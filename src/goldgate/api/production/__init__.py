"""From production's traces to alerts and new cases."""
