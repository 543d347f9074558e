"""Production's routes in `goldgate serve`: intake, the dashboard and the review queues."""
