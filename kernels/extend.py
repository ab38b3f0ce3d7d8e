"""The internal names of `kernels` that the other packages of Undertow may use.

`ad` builds on the IR, on buffers and on the recorder hook, and `model` needs a few helpers. They
import these from here and never from a subfolder, so this list shows what a change inside `kernels`
can affect. It is not public, and may change in any release.
"""

from .arrays.architectures import borrow
from .arrays.external import CuPyArray, ExternalArray
from .arrays.overlap import aliasing, extent, merge_overlapping_buffers, overlap
from .backends import cache
from .backends.cpu.runtime.limits import available_threads
from .backends.cuda.runtime.backend import gpu
from .backends.cuda.runtime.driver import device_count
from .compiler.analysis.footprints import Footprint
from .compiler.frontend.library import last_in_range
from .compiler.ir.nodes import (
    Access,
    ArrayVar,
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
from .compiler.ir.verifier import verified
from .compiler.passes.simplify import Substitution, remove_dead_code
from .compiler.passes.staging import Stage, Staging
from .core import structs
from .core.aliases import alias_module
from .core.errors import ArgumentError, Location, user_location, warn
from .core.layout import layout_of
from .core.ranges import as_integers
from .core.ranks import SINGLE_PROCESS, Ranks, Segment
from .core.types import ArrayTree, KernelArray, ShapeLike
from .distributed import mpi
from .memory.backend import Backend
from .memory.buffers import Buffer, BufferId, FrozenBuffer, Source, logical_time
from .memory.coverage import Coverage
from .memory.places import RegionAllocator
from .memory.storage import Storage
from .ops.comparison import have_same_bytes
from .programs.capture import Capture, ProgramError
from .programs.closures import Member, find_use_of_original, rebind_functions
from .programs.guards import QUIET_PERIOD, Guards
from .programs.ir.batch import Batch, Replay, Use
from .programs.ir.operations import Exchange, Operation, Slot
from .programs.ir.passes import remove_dead_operations
from .programs.ir.queue import MAX_MERGED_BYTES, MERGED_STEPS, ActiveFlags, Queue
from .programs.ir.step_merger import StepMerger
from .programs.program import steady_program
from .programs.variables import ArrayContents, Attribute, Members, Variable
from .runtime.kernel import ConfiguredKernel, Kernel
from .runtime.plan import Plan
from .runtime.recorder import Collective, Launch, Owner, Recorder, current_recorder, recording

__all__ = [
    "MAX_MERGED_BYTES",
    "MERGED_STEPS",
    "QUIET_PERIOD",
    "SINGLE_PROCESS",
    "TRUE",
    "Access",
    "ActiveFlags",
    "ArgumentError",
    "ArrayContents",
    "ArrayTree",
    "ArrayVar",
    "Attribute",
    "Backend",
    "Batch",
    "Buffer",
    "BufferId",
    "Capture",
    "Carry",
    "Check",
    "Collective",
    "ConfiguredKernel",
    "Coverage",
    "CuPyArray",
    "Exchange",
    "ExternalArray",
    "Footprint",
    "FrozenBuffer",
    "Function",
    "Guards",
    "Kernel",
    "KernelArray",
    "Launch",
    "Location",
    "Loop",
    "Member",
    "Members",
    "Operand",
    "Operation",
    "Owner",
    "Plan",
    "Pop",
    "ProgramError",
    "Push",
    "Queue",
    "Ranks",
    "Recorder",
    "RegionAllocator",
    "Replay",
    "Segment",
    "ShapeLike",
    "Slot",
    "Source",
    "Stage",
    "Staging",
    "Statement",
    "StepMerger",
    "Storage",
    "Substitution",
    "Type",
    "Use",
    "Value",
    "Variable",
    "alias_module",
    "aliasing",
    "apply",
    "as_integers",
    "as_value",
    "available_threads",
    "borrow",
    "cache",
    "cast",
    "current_recorder",
    "device_count",
    "extent",
    "find_use_of_original",
    "gpu",
    "have_same_bytes",
    "last_in_range",
    "layout_of",
    "logical_time",
    "merge_overlapping_buffers",
    "mpi",
    "nested",
    "overlap",
    "rebind_functions",
    "recording",
    "remove_dead_code",
    "remove_dead_operations",
    "schedule",
    "select",
    "steady_program",
    "structs",
    "user_location",
    "verified",
    "warn",
]
