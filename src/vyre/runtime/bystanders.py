"""Tell every thread whose launches a fault may have cancelled.

On a GPU the launches that follow a fault write nothing, whichever thread made them. If only the
first thread to wait heard of it, the others would read old data and see no error.
"""

from __future__ import annotations

import copy
from threading import Thread, current_thread
from weakref import WeakKeyDictionary

from vyre.errors import Error


class Bystanders:
    """Its methods need the queue's lock."""

    def __init__(self) -> None:
        self._waiting: set[Thread] = set()
        self._owed: WeakKeyDictionary[Thread, Error] = WeakKeyDictionary()

    def note(self) -> None:
        """This thread has submitted a launch."""
        self._waiting.add(current_thread())

    def has_noted(self) -> bool:
        """Whether this thread has, since the last wait. This alone needs no lock."""
        return current_thread() in self._waiting

    def after_wait(self, fault: Error | None) -> Error | None:
        """What this thread must raise, given the fault that its wait has found."""
        waiting, self._waiting = self._waiting, set()
        if fault:
            for thread in waiting - {current_thread()}:
                self._owed[thread] = told = copy.deepcopy(fault)
                told.notes.append("Another thread met this; later launches wrote nothing")
        owed = self._owed.pop(current_thread(), None) if self._owed else None
        return fault or owed
