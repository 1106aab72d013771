"""Brings back, word for word, the passages of a story that bear on the player's line."""

from st_bridge.recall.embedders import DEFAULT_MODEL, Embedder, LocalEmbedder, RemoteEmbedder
from st_bridge.recall.index import scratch_database
from st_bridge.recall.query import Options, Passage, Query, Recalled, Vector
from st_bridge.recall.recaller import Recaller

__all__ = [
    "DEFAULT_MODEL",
    "Embedder",
    "LocalEmbedder",
    "Options",
    "Passage",
    "Query",
    "Recalled",
    "Recaller",
    "RemoteEmbedder",
    "Vector",
    "scratch_database",
]
