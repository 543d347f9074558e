"""goldgate calibrate: holds graders against outside labels, and saves their error rates."""
