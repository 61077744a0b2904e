"""What runs on a board that was reached over ssh."""
