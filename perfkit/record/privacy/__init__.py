"""What a record must not publish: secrets, and the names of its user and its host."""
