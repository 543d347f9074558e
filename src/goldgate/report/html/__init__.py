"""Pages, shared by the web app and the self-contained report."""
