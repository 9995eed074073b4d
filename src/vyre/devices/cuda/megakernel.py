"""Write routines and their kernels as one CUDA kernel that takes jobs from a ring.

A block takes a whole job. It copies the payload into its own arena of device memory, and all its
threads follow the routine together. A launch becomes a loop over the grid and a barrier. At the end
the block copies the results, and the inputs that it has written, back into the payload.

So a job has no effect until it has completed. One that faults, outgrows the arena or the payload,
or takes longer than a slice is declined, and the host runs it as an ordinary call.

A payload starts with the routine's number and its input registers, in which an array that follows
in the payload has the complement of its offset for an address. Then come the constants' addresses.
A reply has each result's shape and elements, and then each written input's, padded to whole words.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence

from vyre.devices.cpu.native import ring_records as records
from vyre.devices.cuda import abi, nvrtc, prelude
from vyre.ir import ops
from vyre.ir.types import BOOL, I64, ScalarType
from vyre.runtime import cache
from vyre.runtime.instructions import (
    ONE,
    ArrayOperand,
    Compute,
    Instruction,
    Jump,
    Read,
    Require,
    Reserve,
    Routine,
    Start,
    Swap,
)
from vyre.runtime.variant import Variant

ARENA_BYTES = 4 << 20
# A larger grid is worth the whole GPU.
MAX_GRID = 1 << 15
# The words of device memory in which blocks agree: each lane's head, and two counts.
COUNTS_BYTES = 8 * (records.MAX_LANES + 2)
# The ring, the word that tells of the kernel's end, the counts, the arenas, the ring's epoch, the
# launch's number, and the nanoseconds of a slice and of idleness.
PARAMETERS = struct.Struct("8Q")

_OWN_SHARED_BYTES = 64
_MAX_INSTRUCTIONS = 2000

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}
_EXPRESSIONS = {
    **{name: f"(i64)((u64){{0}} {sign} (u64){{1}})" for name, sign in _OPERATORS.items()},
    **{"lt": "{0} < {1}", "le": "{0} <= {1}", "eq": "{0} == {1}", "ne": "{0} != {1}"},
    **{"min": "{0} < {1} ? {0} : {1}", "max": "{0} < {1} ? {1} : {0}"},
    **{"floordiv": "floor_div({0}, {1})", "mod": "floor_mod({0}, {1})"},
    "shl": "(u64){1} < 64 ? (i64)((u64){0} << {1}) : 0",
}

_BEFORE_STAGES = """
struct Place { u32 x, y, z; };
// At the start of a block's arena. A stage's `record` points to it.
struct Control { Fault fault; u64 deadline; };

#ifdef __CUDA_ARCH__
INLINE u64 nanoseconds() {
  u64 now; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); return now;
}
INLINE void nap() { __nanosleep(200); }
INLINE i64 acquire(i64 word) {
  i64 value;
  asm volatile("ld.acquire.sys.b64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}
INLINE void release(i64 word, i64 value) {
  asm volatile("st.release.sys.b64 [%0], %1;" :: "l"(word), "l"(value) : "memory");
}
INLINE void fence() { __threadfence_system(); }
// Without .aligned, the threads of a block may reach a barrier at different places in the code.
INLINE u32 gather(u32 vote) {
  u32 count;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; barrier.red.popc.u32 %0, 0, p; }"
      : "=r"(count) : "r"(vote) : "memory");
  return count;
}
#else
using sim::nanoseconds; using sim::nap;
INLINE i64 acquire(i64 word) { return __atomic_load_n((i64 *)word, __ATOMIC_ACQUIRE); }
INLINE void release(i64 word, i64 value) { __atomic_store_n((i64 *)word, value, __ATOMIC_RELEASE); }
INLINE void fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
INLINE u32 gather(u32 vote) { return sim::wait(sim::AT_BARRIER, sim::ANY_LINE, vote != 0).met; }
#endif

INLINE bool is_over(u64 record) {
  return PEEK(u32, record) || nanoseconds() > ((Control *)record)->deadline;
}

// What an earlier stage wrote must not be read through the cache of constant data.
#define __ldg(cell) (*(cell))
#define __restrict__
// A thread that has left a stage votes 0 at its barriers, so they count as if it had exited.
#undef __syncthreads
#undef __syncthreads_count
#define __syncthreads() gather(1)
#define __syncthreads_count(one) gather(1)
"""

_STAGE = (
    "static __device__ __noinline__ void run(const Parameters &p, const Place blockIdx, "
    "const Place blockDim, const Place threadIdx, const Place gridDim)"
)

_BEFORE_ROUTINES = """
// Each thread has its own copy, and all are equal.
struct Job { i64 record, inputs, used, end, payload, filled, room; };

INLINE i64 times(i64 a, i64 b) { return (u64)a > 1 << 30 || (u64)b > 1 << 30 ? -1 : a * b; }

INLINE bool has_failed(const Job &job) { return gather(threadIdx.x == 0 && is_over(job.record)); }

INLINE bool reserve(Job &job, i64 &slot, i64 nbytes) {
  if (nbytes < 0 || nbytes > job.end - job.used - 256) return false;
  slot = job.used;
  job.used += (nbytes + 256) & -256;
  return true;
}

INLINE i64 input(const Job &job, i64 k) { return ((i64 *)job.inputs)[1 + k]; }
INLINE i64 address(const Job &job, i64 word) { return word < 0 ? job.inputs + ~word : word; }

static __device__ __noinline__ void copy(i64 target, i64 source, i64 nbytes) {
  for (i64 k = 8 * threadIdx.x; k < nbytes; k += 8 * blockDim.x)
    *(volatile i64 *)(target + k) = *(volatile i64 *)(source + k);
}

INLINE bool reply(Job &job, i64 source, i64 nbytes) {
  if (!source || nbytes > job.room - job.filled) return false;
  copy(job.payload + job.filled, source, nbytes);
  job.filled += (nbytes + 7) & -8;
  return true;
}

INLINE bool reply(Job &job, i64 word) {
  if (job.filled == job.room) return false;
  if (threadIdx.x == 0) *(volatile i64 *)(job.payload + job.filled) = word;
  job.filled += 8;
  return true;
}

template <class P, void (*stage)(const P &, Place, Place, Place, Place), u32 workgroup>
static __device__ __noinline__ bool start(const Job &job, P &p, i64 outer, i64 middle, i64 width) {
  const i64 count = times(times(outer, middle), width);
  if (count < 0 || count > MAX_GRID) return false;
  if (!count) return true;
  p.record = job.record, p.width = width, p.rows = outer * middle, p.middle = middle;
  p.shift = 32 - __clz((i32)middle - 1);
  p.magic = ((1ull << (31 + p.shift)) + middle - 1) / middle;
  if constexpr (workgroup == 0) {
    for (u32 k = threadIdx.x; k < count; k += blockDim.x)
      stage(p, {k % p.width, k / p.width, 0}, {1, 1, 1}, {0, 0, 0}, {p.width, p.rows, 1});
    gather(0);
    return !has_failed(job);
  } else {
    for (u32 k = 0, across = p.width / workgroup; k < across * p.rows; k++) {
      if (threadIdx.x < workgroup)
        stage(p, {k % across, k / across, 0}, {workgroup, 1, 1}, {threadIdx.x, 0, 0},
            {across, p.rows, 1});
      while (gather(0)) {}
      if (has_failed(job)) return false;
    }
    return true;
  }
}
"""

# As in the CPU's workers.py, except that blocks cannot update the host's memory atomically. So the
# heads and the count of returns are in device memory, and a slot's state is only read.
_KERNEL = """
struct Parameters { i64 ring, ended, counts, arenas, epoch, launch; u64 slice, idle; };

INLINE i64 field(i64 record, i64 offset) { return *(volatile i64 *)(record + offset); }

// The next job's stamp, or 0 to leave. One thread of the block calls this.
INLINE i64 take(const Parameters &p, u64 began, u32 &passes) {
  const i64 lanes = *(i64 *)(p.ring + Ring_LANES), capacity = *(i64 *)(p.ring + Ring_CAPACITY);
  const bool is_owed = passes >= MAX_PASSES;
  for (const u64 since = nanoseconds(); nanoseconds() - began < p.slice;) {
    i64 best = -1, best_head = 0, best_stamp = 0, best_priority = 0, oldest = 0;
    for (i64 k = 0, count = acquire(p.ring + Ring_LANE_COUNT); k < count; k++) {
      const i64 lane = lanes + k * LANE_BYTES, head = acquire(p.counts + 8 * k);
      if (head >= acquire(lane + TAIL)) continue;
      const i64 stamp = acquire(field(lane, Lane_CELLS) + head % capacity * 8);
      const i64 priority = field(lane, Lane_PRIORITY);
      if (best < 0 || stamp < oldest) oldest = stamp;
      if (best < 0 || (is_owed ? stamp == oldest : priority > best_priority))
        best = k, best_head = head, best_stamp = stamp, best_priority = priority;
    }
    // This comes after the tail, so a job that needs a newer kernel is never taken.
    if (acquire(p.ring + Ring_EPOCH) != p.epoch) break;
    if (best < 0) {
      if (nanoseconds() - since > p.idle) break;
      nap();
    } else if (atomicCAS((u64 *)p.counts + best, (u64)best_head, (u64)best_head + 1) == best_head) {
      passes = best_stamp == oldest ? 0 : passes + 1;
      return best_stamp;
    }
  }
  return 0;
}

extern "C" __global__ void __launch_bounds__(THREADS) vyre_kernel(const Parameters p) {
  __shared__ i64 taken, nbytes;
  const i64 arena = p.arenas + (i64)blockIdx.x * ARENA_BYTES;
  const i64 room = field(p.ring, Ring_PAYLOAD_BYTES), capacity = field(p.ring, Ring_CAPACITY);
  const i64 slots = field(p.ring, Ring_SLOTS), payloads = field(p.ring, Ring_PAYLOADS);
  const i64 returns = field(p.ring, Ring_RETURNS);
  const u64 began = nanoseconds();
  for (u32 passes = 0;;) {
    if (threadIdx.x == 0 && (taken = take(p, began, passes))) {
      const i64 slot = slots + taken % MAX_SLOTS * SLOT_BYTES;
      nbytes = field(slot, Slot_STATE) == State_WAITING ? field(slot, Slot_FILLED) : 0;
      *(Control *)arena = {{0, 0, 0, 0}, nanoseconds() + p.slice};
    }
    gather(0);
    const i64 stamp = taken, number = stamp % MAX_SLOTS, slot = slots + number * SLOT_BYTES;
    if (!stamp) break;
    Job job = {arena, 0, arena + 256, arena + ARENA_BYTES, payloads + number * room, 0, room};
    bool is_done = nbytes && reserve(job, job.inputs, nbytes);
    if (is_done) {
      copy(job.inputs, job.payload, nbytes);
      gather(0);
      is_done = follow(job);
    }
    fence();
    gather(0);
    if (threadIdx.x == 0) {
      *(volatile i64 *)(slot + Slot_FILLED) = job.filled;
      *(volatile i64 *)(slot + Slot_ENDING) = is_done ? Ending_COMPLETED : Ending_DECLINED;
      const i64 position = atomicAdd((u64 *)p.counts + MAX_LANES, 1ull);
      release(slot + Slot_FINISHED, stamp);
      release(returns + position % capacity * 8, (position + 1) * MAX_SLOTS + number);
    }
  }
  if (threadIdx.x == 0 && (atomicAdd((u64 *)p.counts + MAX_LANES + 1, 1ull) + 1) % gridDim.x == 0)
    release(p.ended, p.launch);
}
"""


def _shared_bytes(variant: Variant) -> int:
    found = (op for op in variant.inlined.body.walk() if op.code is ops.SHARED)
    return sum(op.result.array.nbytes for op in found)


def can_hold(routine: Routine, kernels: Sequence[Variant]) -> bool:
    return len(routine.instructions) <= _MAX_INSTRUCTIONS and not any(
        kernel.inlined.uses(ops.PRINT)
        or _shared_bytes(kernel) > abi.SHARED_BYTES - _OWN_SHARED_BYTES
        for kernel in kernels
    )


def threads_for(kernels: Sequence[Variant]) -> int:
    most = max([abi.BLOCK_THREADS, *(kernel.inlined.workgroup or 0 for kernel in kernels)])
    return -(-most // abi.WARP) * abi.WARP


def source(routines: Sequence[tuple[Routine, Sequence[Variant]]]) -> str:
    """Each routine comes with its kernels, and its number is its place here."""
    kernels = {kernel.digest: kernel for _, own in routines for kernel in own}
    names = {digest: f"stage{k}" for k, digest in enumerate(kernels)}
    shared = max([0, *(_shared_bytes(kernel) for kernel in kernels.values())])
    lines = [f"__shared__ Wide<u32, 4> pool[{shared // 16 + 1}];"]
    for digest, kernel in kernels.items():
        lines += f"namespace {names[digest]} {{", _stage(kernel), "}"
    lines.append(_BEFORE_ROUTINES)
    for number, (routine, own) in enumerate(routines):
        lines.append(f"static __device__ __noinline__ bool routine{number}(Job &job) {{")
        lines += *_RoutineWriter(routine, own, names).lines(), "}"
    lines += "INLINE bool follow(Job &job) {", "  switch (*(i64 *)job.inputs) {"
    lines += (f"    case {k}: return routine{k}(job);" for k in range(len(routines)))
    body = "\n".join([*lines, "  }", "  return false;", "}", _KERNEL])
    constants = _constants(threads_for(list(kernels.values())))
    return "\n".join(
        [prelude.TYPES, *constants, _BEFORE_STAGES, *prelude.functions_for(body), body]
    )


def cubin(text: str, arch: str) -> bytes:
    key = f"cuda server {text} {nvrtc.options(arch)} {nvrtc.version()}"
    return cache.fetch(key, lambda: nvrtc.compile_source(text, arch).cubin)


def _constants(threads: int) -> Iterator[str]:
    known = {"THREADS": threads, "MAX_GRID": MAX_GRID, "ARENA_BYTES": ARENA_BYTES}
    for name in "MAX_SLOTS", "MAX_LANES", "MAX_PASSES", "TAIL", "LANE_BYTES", "SLOT_BYTES":
        known[name] = getattr(records, name)
    for kind in records.Ring, records.Lane, records.Slot, records.State, records.Ending:
        known |= {f"{kind.__name__}_{n}": int(getattr(kind, n)) for n in dir(kind) if n.isupper()}
    return (f"#define {name} {value}" for name, value in known.items())


def _stage(kernel: Variant) -> str:
    def build() -> bytes:
        from vyre.devices.cuda.codegen import generate_stage

        return generate_stage(kernel, _STAGE).encode()

    text = cache.fetch(f"cuda stage {kernel.digest}", build).decode()
    # Stages take turns with the block's shared memory, and their loops watch the clock too.
    text = text.replace("__shared__ Shared shared;", "Shared &shared = *(Shared *)pool;")
    return text.replace("PEEK(u32, p.record)", "is_over(p.record)")


def _converted(register: int, type: ScalarType) -> str:
    """A register holds a float as the bits of a double."""
    if type.is_float:
        return f"({type})__longlong_as_double(r{register})"
    return f"r{register} != 0" if type is BOOL else f"({type})r{register}"


def _nbytes(shape: Sequence[int], type: ScalarType) -> str:
    product = str(type.size)
    for length in shape:
        product = f"times({product}, r{length})"
    return product


class _RoutineWriter:
    """The body of a function that returns false to decline. Register k is the variable `r<k>`."""

    def __init__(self, routine: Routine, kernels: Sequence[Variant], names: dict[str, str]) -> None:
        self._routine, self._kernels, self._names = routine, kernels, names

    def lines(self) -> Iterator[str]:
        routine = self._routine
        first = [f"(i64){_word(value) % 2**64}ull" for value in routine.registers]
        register, written = ONE + 1, []
        for position, (type, rank) in enumerate(routine.inputs):
            count = 1 + 2 * (rank or 0)
            first[register : register + count] = (
                f"input(job, {register - 2 + k})" for k in range(count)
            )
            if rank is not None:
                first[register] = f"address(job, {first[register]})"
            if position in routine.writes:
                shape = range(register + 1, register + 1 + (rank or 0))
                written.append(f"reply(job, r{register}, {_nbytes(shape, type)})")
            register += count
        for k, slot in enumerate(routine.constants, register - 2):
            first[slot] = f"input(job, {k})"
        yield from (f"  i64 r{k} = {value};" for k, value in enumerate(first))
        replies = []
        for k, (_, rank) in enumerate(results_of(routine)):
            yield f"  i64 result{k}[{2 + rank}] = {{}};"
            replies += [f"reply(job, result{k}[{2 + axis}])" for axis in range(rank)]
            replies.append(f"reply(job, result{k}[0], result{k}[1])")
        for place, instruction in enumerate(routine.instructions):
            yield f"  at{place}: {{ {self._statement(place, instruction)} }}"
        replied = " && ".join(["true", *replies, *written])
        yield f"  at{len(routine.instructions)}: return {replied};"

    def _statement(self, here: int, instruction: Instruction) -> str:
        match instruction:
            case Compute(operation, target, left, right):
                return f"r{target} = {_EXPRESSIONS[operation].format(f'r{left}', f'r{right}')};"
            case Jump(unless, place):
                watch = "if (has_failed(job)) return false; " * (place <= here)
                return f"if (!r{unless}) {{ {watch}goto at{place}; }}"
            case Read(target, slot, type):
                read = f"*(u8 *)r{slot} != 0" if type is BOOL else f"*({type} *)r{slot}"
                return f"r{target} = {read}; gather(0);"
            case Require(holds):
                return f"if (!r{holds}) return false;"
            case Swap(a, b):
                pairs = (a, b), (a + 1, b + 1)
                return " ".join(
                    f"{{ const i64 t = r{j}; r{j} = r{k}; r{k} = t; }}" for j, k in pairs
                )
            case Reserve(slot, type, shape, result):
                size = f"const i64 n = {_nbytes(shape, type)};"
                take = f"if (!reserve(job, r{slot}, n)) return false;"
                if result is None:
                    return (
                        f"{size} if (n < 0 || n >= r{slot + 1}) {{ {take} r{slot + 1} = n + 1; }}"
                    )
                kept = enumerate([f"r{slot}", "n", *(f"r{length}" for length in shape)])
                return " ".join([size, take, *(f"result{result}[{k}] = {x};" for k, x in kept)])
            case Start():
                return self._start(instruction)
        return ""

    def _start(self, start: Start) -> str:
        kernel = self._kernels[start.kernel]
        stage, fields = self._names[kernel.digest], []
        for k, (param, arg) in enumerate(zip(kernel.inlined.params, start.args, strict=True)):
            if isinstance(arg, ArrayOperand):
                fields.append(f"p.arg{k} = r{arg.slot};")
                fields += (f"p.arg{k}_size{axis} = r{n};" for axis, n in enumerate(arg.shape))
                fields += (f"p.arg{k}_stride{axis} = r{n};" for axis, n in enumerate(arg.strides))
            else:
                fields.append(f"p.arg{k} = {_converted(arg, param.scalar)};")
        grid = ", ".join(f"r{length}" for length in (ONE, ONE, *start.grid)[-3:])
        run = f"start<{stage}::Parameters, {stage}::run, {kernel.inlined.workgroup or 0}>"
        call = f"if (!{run}(job, p, {grid})) return false;"
        return " ".join([f"{stage}::Parameters p = {{}};", *fields, call])


def results_of(routine: Routine) -> list[tuple[ScalarType, int]]:
    """The type and the rank of each."""
    reserves = (each for each in routine.instructions if isinstance(each, Reserve))
    found = {each.result: (each.type, len(each.shape)) for each in reserves}
    return [found.get(k, (I64, 0)) for k in range(routine.results)]


def _word(value: float) -> int:
    return (
        int(struct.unpack("q", struct.pack("d", value))[0]) if type(value) is float else int(value)
    )
