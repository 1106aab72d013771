"""What stands in for messages that have left the prompt: scene cards, key moments and an overview."""

from st_bridge.memory.job import Job
from st_bridge.memory.past import StoryPast
from st_bridge.memory.summaries import Summaries
from st_bridge.memory.writer import SceneWriter

__all__ = ["Job", "SceneWriter", "StoryPast", "Summaries"]
