"""A card's portrait, which is kept as it came."""

from dataclasses import dataclass

MEDIA_TYPES = {"png": "image/png", "jpg": "image/jpeg", "webp": "image/webp", "gif": "image/gif", "avif": "image/avif"}


@dataclass(frozen=True)
class Portrait:
    data: bytes
    suffix: str  # a key of MEDIA_TYPES, told from the bytes

    @property
    def media_type(self) -> str:
        return MEDIA_TYPES[self.suffix]
