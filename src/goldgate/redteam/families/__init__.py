"""The attack families that come with goldgate."""
