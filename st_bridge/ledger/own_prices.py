"""One user's edits to the prices. Several SillyTavern users share a sidecar, and none may change another's bill."""

import hashlib
import logging
import time
from pathlib import Path

from pydantic import ValidationError

from st_bridge.errors import BridgeError
from st_bridge.ledger.price_file import PriceFile
from st_bridge.providers.data_file import causes_of
from st_bridge.store.folder import replace_file
from st_bridge.words import tr

log = logging.getLogger(__name__)
MOST_ENTRIES = 500  # of each kind


class OwnPrices:
    def __init__(self, folder: Path, user: str) -> None:
        # A digest, since a handle need not be a name that a file can have, nor differ by more than letter case.
        self._path = folder / f"{hashlib.sha256(user.encode(errors='surrogatepass')).hexdigest()[:32]}.json"

    def stamp(self) -> object:
        """Differs once the file has been saved again."""
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size

    def read(self) -> PriceFile:
        """A turn is not refused over this file. A damaged one is set aside, and the shared prices hold."""
        try:
            return PriceFile.model_validate_json(self._path.read_text(encoding="utf-8-sig"))
        except FileNotFoundError:
            pass
        except OSError as error:
            log.warning("The prices in %s could not be read (%s).", self._path, error.strerror)
        except ValueError:
            self._set_aside()
        return PriceFile()

    def write(self, edits: PriceFile) -> None:
        try:
            replace_file(self._path, edits.model_dump_json(by_alias=True, exclude_none=True, indent=1).encode())
        except OSError as error:
            text = tr("Your prices could not be saved ({cause}); check the data folder's disk.", cause=error.strerror)
            raise BridgeError("prices", text, 500) from error

    def _set_aside(self) -> None:
        aside = self._path.with_suffix(f".damaged-{int(time.time())}")
        try:
            self._path.rename(aside)
        except OSError:
            aside = self._path
        log.warning("The prices in %s are damaged, so the shared ones are used.", aside)


def checked_edits(data: object) -> PriceFile:
    try:
        edits = PriceFile.model_validate(data)
    except ValidationError as error:
        text = tr("These prices cannot be used ({cause}); correct that entry and save again.", cause=causes_of(error))
        raise BridgeError("bad_prices", text) from error
    if max(len(edits.price), len(edits.alias), len(edits.peak), len(edits.holiday)) > MOST_ENTRIES:
        text = tr("A price list takes up to {most} entries of each kind; remove some.", most=MOST_ENTRIES)
        raise BridgeError("bad_prices", text)
    return edits
