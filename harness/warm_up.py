"""Fetches SillyTavern and lets it compile its libraries, once, so that tests side by side need not each do so."""

from harness.provider import NOWHERE
from harness.release import CURRENT, Release
from harness.tavern import Tavern

if __name__ == "__main__" and not Release(CURRENT).is_warm:
    with Tavern(NOWHERE) as tavern:
        tavern.start(wait_for_sidecar=False)
