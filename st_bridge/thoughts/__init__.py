"""Makes a model's reasoning short enough to read, and keeps it out of later prompts."""

from st_bridge.thoughts.display import Thought, language_sample
from st_bridge.thoughts.extract import extract
from st_bridge.thoughts.past import without_past_reasoning
from st_bridge.thoughts.summariser import Ask, Summariser

__all__ = ["Ask", "Summariser", "Thought", "extract", "language_sample", "without_past_reasoning"]
