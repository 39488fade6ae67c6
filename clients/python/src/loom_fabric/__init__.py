"""A client for Loom, the shared memory of a fleet of AI agents.

>>> loom = Loom(entity="support")
>>> loom.append("Refunds over 200 euros need a second approval.")
>>> print(loom.search("refund approval")[0])
Refunds over 200 euros need a second approval.
"""

from ._async_client import AsyncLoom
from ._client import Loom
from ._errors import InvalidSetting, LoomError, Refused, Rejected, Unreachable, Withheld
from ._queue import Flushed
from ._tail import AsyncTail, Tail
from ._writer import Delivery
from .types import Entry, Hit, LensReply, Lesson

__all__ = [
    "AsyncLoom",
    "AsyncTail",
    "Delivery",
    "Entry",
    "Flushed",
    "Hit",
    "InvalidSetting",
    "LensReply",
    "Lesson",
    "Loom",
    "LoomError",
    "Refused",
    "Rejected",
    "Tail",
    "Unreachable",
    "Withheld",
]
