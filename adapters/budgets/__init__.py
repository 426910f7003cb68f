"""What a text still costs to finish, in tokens, and which tokens leave room for that."""
