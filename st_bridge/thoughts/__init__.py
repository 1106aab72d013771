"""Makes a model's reasoning short enough to read, and keeps it out of later prompts."""

from st_bridge.thoughts.extract import extract
from st_bridge.thoughts.past import without_past_reasoning

__all__ = ["extract", "without_past_reasoning"]
