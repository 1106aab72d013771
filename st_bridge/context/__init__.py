"""Decides what a prompt holds: token counts and the planners that use them."""
