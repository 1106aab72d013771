"""The ST Bridge sidecar. `pipeline.py` tells one turn from top to bottom, and is the place to start reading."""

__version__ = "0.1.0"
