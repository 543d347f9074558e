"""What peers.py needs to install, start and watch each tool."""
