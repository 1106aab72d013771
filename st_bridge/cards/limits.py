"""How much a file may hold. Each limit is far above what real files need, and docs/files.md states them."""

from pathlib import Path

from st_bridge.errors import BridgeError
from st_bridge.words import tr

MIB = 2**20
FILE_BYTES = 128 * MIB
JSON_BYTES = 32 * MIB  # one card, book or message; also all of a PNG's compressed text, once unpacked
JSON_VALUES = 2_000_000
NESTING = 100
PIXELS = 64_000_000
PNG_CHUNKS = 100_000
ZIP_BYTES = 256 * MIB
ZIP_MEMBERS = 5_000
ENTRIES = 20_000
MESSAGES = 200_000


def broken(message: str) -> BridgeError:
    return BridgeError("bad_file", message)


def too_large(message: str) -> BridgeError:
    return BridgeError("file_too_large", message, 413)


def check_size(size: int, name: str) -> None:
    if size > FILE_BYTES:
        raise too_large(
            tr("{file} is over the limit of {most} MB; make it smaller.", file=name, most=FILE_BYTES // MIB)
        )


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path.stat().st_size, str(path))
        with path.open("rb") as file:
            return file.read(FILE_BYTES + 1)  # a pipe has no size to check
    except OSError as error:
        raise broken(tr("{file} cannot be read ({why}); check the path.", file=path, why=error.strerror)) from error
