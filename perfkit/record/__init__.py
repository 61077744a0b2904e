"""What a run leaves behind: its types, its JSON form and its safe storage."""
