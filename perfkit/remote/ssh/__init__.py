"""What runs on the laptop: it sends a plan to boards over ssh, follows it, and keeps the records."""
