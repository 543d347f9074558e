"""The web app: its server, its guard and the pages of runs. Features add their own routes."""
