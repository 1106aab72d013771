"""What the bridge adds to a turn, how it starts, and how it bears a crowd."""
