"""Model calls, their cache and their cost. Nothing here knows about trading."""
