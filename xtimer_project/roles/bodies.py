"""A request's body while it arrives. It takes memory, within a cap for each key, and nothing else."""

from io import BytesIO

from django.conf import settings

from timers.api.sizes import SMALL_REQUEST_BYTES
from timers.sharing import Caps

# Enough for the largest request on a line of little more than 1 Mbit/s.
BODY_SECONDS = 60
# For all large bodies of a process. One key may fill half, which is six of the largest.
ROOM_BYTES = 96 << 20
_room = Caps(ROOM_BYTES)


class Body:
    """Whoever makes one must `discard` it in the end."""

    def __init__(self, key: str, content_length: str) -> None:
        # The server refuses a length that is no plain number.
        self._key, self._declared = key, int(content_length[:20]) if content_length.isdecimal() else 0
        self._seen = self._counted = 0
        self.kept = BytesIO()
        self.found_no_room = self.is_late = False

    @property
    def size(self) -> int:
        return max(self._declared, self._seen)

    @property
    def is_worth_reading(self) -> bool:
        """Also if it will be refused, as many clients read no reply until they have sent everything."""
        return self.size <= ROOM_BYTES

    def add(self, chunk: bytes) -> None:
        self._seen += len(chunk)
        if self.found_no_room or self.size > settings.MAX_REQUEST_BYTES:
            self.discard()
        elif self.size <= SMALL_REQUEST_BYTES:
            self.kept.write(chunk)
        elif len(chunk) > _room.left_for(self._key):
            self.found_no_room = True
            self.discard()
        else:
            _room.take(self._key, len(chunk))
            self._counted += len(chunk)
            self.kept.write(chunk)

    def discard(self) -> None:
        if self._counted:
            _room.give_back(self._key, self._counted)
        self._counted, self.kept = 0, BytesIO()
