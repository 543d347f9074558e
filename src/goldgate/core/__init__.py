"""What every other package needs: JSON values, text, secrets, processes, threads and plugins."""
