"""Long-term memory. Originals are the source of truth; scenes, facts and persona only help to find and frame them."""

from st_bridge.memory.block import Wording
from st_bridge.memory.job import Job
from st_bridge.memory.layers import Layers
from st_bridge.memory.meaning import Meaning
from st_bridge.memory.notebook import Entry
from st_bridge.memory.past import StoryPast
from st_bridge.memory.recollection import Memory, Recollection, Room
from st_bridge.memory.summaries import Summaries
from st_bridge.memory.transfer import Transfer
from st_bridge.memory.writer import SceneWriter

__all__ = [
    "Entry",
    "Job",
    "Layers",
    "Meaning",
    "Memory",
    "Recollection",
    "Room",
    "SceneWriter",
    "StoryPast",
    "Summaries",
    "Transfer",
    "Wording",
]
