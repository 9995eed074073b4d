"""What the author of a device needs. See docs/internals/writing-a-device.md."""

from vyre.runtime.backend import Backend, Capabilities, Event, Interop
from vyre.runtime.executable import Executable
from vyre.runtime.faults import fault
from vyre.runtime.listing import Listing
from vyre.runtime.steps import Download, Fill, Launch, Repeat, Run, Script, Slot, Span, Step, Upload
from vyre.runtime.variant import Variant

__all__ = [
    "Backend",
    "Capabilities",
    "Download",
    "Event",
    "Executable",
    "Fill",
    "Interop",
    "Launch",
    "Listing",
    "Repeat",
    "Run",
    "Script",
    "Slot",
    "Span",
    "Step",
    "Upload",
    "Variant",
    "fault",
]
