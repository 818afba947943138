"""All guessing at the layout of a user's files."""
