"""The internal names of `kernels` that the other packages of Undertow may use.

`ad` builds on the IR, on buffers and on the recorder hook, and `model` needs a few helpers. They
import these from here and never from a subfolder, so this list shows what a change inside `kernels`
can affect. It is not public, and may change in any release.
"""

from .arrays.architectures import borrow
from .arrays.borrowed import BareArray, CuPyArray
from .arrays.in_place import apply_in_place
from .arrays.overlap import aliasing, extent, on_shared_buffers, overlap
from .backends import cache
from .backends.cuda.runtime.backend import gpu
from .compiler.analysis.footprints import Footprint
from .compiler.frontend.library import last_in_range
from .compiler.ir.nodes import (
    Access,
    Carry,
    Check,
    Function,
    Loop,
    Pop,
    Push,
    Statement,
    nested,
    schedule,
)
from .compiler.ir.values import TRUE, Operand, Type, Value, apply, as_value, cast, select
from .compiler.passes.simplify import Substitution, remove_dead_code
from .compiler.passes.staging import Stage, Staging
from .core import structs
from .core.aliases import alias_module
from .core.errors import ArgumentError, Location, host_location, warn
from .core.layout import Layout
from .core.ranges import integers
from .core.ranks import ALONE, Ranks, Segment
from .core.types import ArrayTree, KernelArray, ShapeLike
from .distributed import mpi
from .memory.backend import Backend, CommandList
from .memory.buffers import Buffer, Frozen, Source, Tag, now
from .memory.coverage import Coverage
from .memory.places import TABLE, Place, Regions
from .memory.storage import HOST_POOL, Storage
from .memory.transfer import addresses, are_in, visit
from .ops.reductions import have_same_bytes
from .programs.batch import WORD, Batch, Observer, Replay, Slot
from .programs.capture import Capture, ProgramError
from .programs.closures import Member, find_use_of_original, rebind_functions
from .programs.guards import Guards
from .programs.variables import Attribute, Cells, Members, Variable
from .runtime.kernel import ConfiguredKernel
from .runtime.plan import Plan
from .runtime.recorder import Collective, Launch, Owner, Recorder, current_recorder, recording

__all__ = [
    "ALONE",
    "HOST_POOL",
    "TABLE",
    "TRUE",
    "WORD",
    "Access",
    "ArgumentError",
    "ArrayTree",
    "Attribute",
    "Backend",
    "BareArray",
    "Batch",
    "Buffer",
    "Capture",
    "Carry",
    "Cells",
    "Check",
    "Collective",
    "CommandList",
    "ConfiguredKernel",
    "Coverage",
    "CuPyArray",
    "Footprint",
    "Frozen",
    "Function",
    "Guards",
    "KernelArray",
    "Launch",
    "Layout",
    "Location",
    "Loop",
    "Member",
    "Members",
    "Observer",
    "Operand",
    "Owner",
    "Place",
    "Plan",
    "Pop",
    "ProgramError",
    "Push",
    "Ranks",
    "Recorder",
    "Regions",
    "Replay",
    "Segment",
    "ShapeLike",
    "Slot",
    "Source",
    "Stage",
    "Staging",
    "Statement",
    "Storage",
    "Substitution",
    "Tag",
    "Type",
    "Value",
    "Variable",
    "addresses",
    "alias_module",
    "aliasing",
    "apply",
    "apply_in_place",
    "are_in",
    "as_value",
    "borrow",
    "cache",
    "cast",
    "current_recorder",
    "extent",
    "find_use_of_original",
    "gpu",
    "have_same_bytes",
    "host_location",
    "integers",
    "last_in_range",
    "mpi",
    "nested",
    "now",
    "on_shared_buffers",
    "overlap",
    "rebind_functions",
    "recording",
    "remove_dead_code",
    "schedule",
    "select",
    "structs",
    "visit",
    "warn",
]
