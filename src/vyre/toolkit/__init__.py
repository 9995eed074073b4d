"""Parts for irregular work: queues, sets and tables for kernels, and balanced walks over edges."""

from typing import TYPE_CHECKING

from vyre.lazy import exports

_HOMES = {
    "library.schedule": "Schedule schedule_for turns",
    "toolkit.containers": "Bitset HashTable Queue bitset hash_table queue",
    "toolkit.forests": "join",
    "toolkit.grouping": "group_by",
    "toolkit.rows": "Edge Rows",
    "toolkit.steps": "for_edges select",
    "toolkit.traversal": "traverse",
}

if TYPE_CHECKING:
    from vyre.library.schedule import Schedule as Schedule
    from vyre.library.schedule import schedule_for as schedule_for
    from vyre.library.schedule import turns as turns
    from vyre.toolkit.containers import Bitset as Bitset
    from vyre.toolkit.containers import HashTable as HashTable
    from vyre.toolkit.containers import Queue as Queue
    from vyre.toolkit.containers import bitset as bitset
    from vyre.toolkit.containers import hash_table as hash_table
    from vyre.toolkit.containers import queue as queue
    from vyre.toolkit.forests import join as join
    from vyre.toolkit.grouping import group_by as group_by
    from vyre.toolkit.rows import Edge as Edge
    from vyre.toolkit.rows import Rows as Rows
    from vyre.toolkit.steps import for_edges as for_edges
    from vyre.toolkit.steps import select as select
    from vyre.toolkit.traversal import traverse as traverse
else:
    __all__, __getattr__ = exports(__name__, _HOMES)
    __dir__ = __all__.copy
