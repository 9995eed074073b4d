/* The protocol of a ring of jobs, for the model checker spin. test_protocol.py runs it.

   It follows posting.py and workers.py in devices/cpu/native, and the kernel in
   devices/cuda/megakernel.py. Each statement outside `d_step` is one access to shared memory.

   Memory orders. spin explores sequentially consistent runs.
   - On the CPU every atomic operation is seq_cst, so a run with no data race is such a run. The
     plain accesses are to a slot's other fields, and `owner` checks that only one side has those.
   - On CUDA the kernel uses ld.acquire.sys and st.release.sys. That is enough, because it never
     relies on a store being ordered before a later load. The host polls, and nothing sleeps.

     word                written by                            read by
     slot, payload, cell host, plain                           worker, after it has read the tail
     tail                host, seq_cst                         worker, seq_cst; kernel, acquire
     head                worker, seq_cst CAS; kernel, CAS      the same; the kernel's is acquire
     state               host and worker, seq_cst CAS          the kernel reads it only as a hint
     results, ending     worker, plain; block, fence, barrier  host, after it has read the return
     returned            worker, seq_cst add; kernel, add      nothing else
     return cell         worker, seq_cst; kernel, release      host, seq_cst
     searching, sleeping workers and host, seq_cst             the same
     watched, rung       host and worker, seq_cst              the same
     ended               the last block to leave, release      host, which then launches again

   It checks that each job ends exactly once, that a cancelled one has no effect, and that none is
   left waiting, which would be an invalid end state. A FLAW removes one precaution. PARTS says
   which parts take part, since each multiplies the number of states. */

#define JOBS 3
#define SLOTS 2
#define LANES 2
#define NONE 9
#define FREE 0
#define WAITING 1
#define RUNNING 2
#define WITHDRAWN 3
#define HOST 0
#define WORKER 1

#define NO_LOOK_BEFORE_SLEEP 1
#define NO_WAKING_IF_LONG 2
#define CELL_AFTER_CLAIM 3
#define NO_LOOK_AFTER_WATCH 4
#define BLIND_CANCEL 5

#define two_lanes (parts & 1)
#define workers_sleep (parts & 2)
#define bell_rings (parts & 4)
#define gpu (parts & 8)

byte parts, flaw;
byte cells[LANES * SLOTS], head[LANES], tail[LANES];
byte state[SLOTS], job[SLOTS];
bit owner[SLOTS], watched[SLOTS];
byte returns[SLOTS], returned, collected;  /* A cell is (position + 1) * SLOTS + slot. */
byte searching, sleeping, pipe, present;
bit rung, bell, closed;
byte runs[JOBS], ends[JOBS], ended;
bit cancelled[JOBS];

#define HAS_WORK(lane) (head[lane] < tail[lane])
#define HAS_RETURN (returns[collected % SLOTS] / SLOTS == collected + 1)

inline wake() {
  do
  :: count = sleeping;
     if
     :: count > 0 && searching == 0 ->
        atomic { if :: sleeping == count -> sleeping--; count = NONE :: else fi };
        if :: count == NONE -> searching++; pipe++; break :: else fi
     :: else -> break
     fi
  od;
  count = 0
}

inline wake_if_work() {
  if :: HAS_WORK(0) -> wake() :: else -> if :: HAS_WORK(1) -> wake() :: else fi fi
}

inline conclude(s) { ends[job[s]]++; ended++; assert(ends[job[s]] == 1) }

/* Under the GIL, and on slots that no worker has any more. */
inline collect() {
  do
  :: d_step {
       HAS_RETURN -> slot = returns[collected % SLOTS] % SLOTS; collected++;
       assert(owner[slot] == HOST && state[slot] != FREE);
       if
       :: state[slot] != WITHDRAWN -> assert(runs[job[slot]] == 1); conclude(slot)
       :: else -> assert(gpu || runs[job[slot]] == 0)  /* A kernel's copy is dropped. */
       fi;
       state[slot] = FREE; slot = 0
     }
  :: atomic { !HAS_RETURN -> break }
  od
}

proctype worker() {
  byte lane, position, slot, count;
  bit is_long;
  if :: workers_sleep -> searching++ :: else fi;
  do
  :: atomic { closed -> break }
  :: !closed ->
     /* Priorities may choose any lane that has a job, so both orders are tried. */
     atomic { if :: lane = 0 :: two_lanes -> lane = 1 fi; position = head[lane] };
     if
     :: position >= tail[lane] ->
        if :: !two_lanes -> goto idle :: else fi;
        atomic { lane = 1 - lane; position = head[lane] };
        if :: position >= tail[lane] -> goto idle :: else fi
     :: else
     fi;
     slot = cells[lane * SLOTS + position % SLOTS];
     atomic {
       if
       :: head[lane] == position -> head[lane]++
       :: else -> lane = 0; position = 0; slot = 0; goto again
       fi
     };
     if :: flaw == CELL_AFTER_CLAIM -> slot = cells[lane * SLOTS + position % SLOTS] :: else fi;
     d_step { assert(owner[slot] == HOST); owner[slot] = WORKER; lane = 0; position = 0 };
     atomic {
       if
       :: state[slot] == WAITING ->
          runs[job[slot]]++; assert(runs[job[slot]] == 1);
          if :: !gpu -> state[slot] = RUNNING; is_long = workers_sleep && job[slot] == 0 :: else fi
       :: else
       fi
     };
     /* The first job outlasts all the others, which the other worker must therefore take. */
     if
     :: is_long ->
        searching--;
        if :: flaw != NO_WAKING_IF_LONG -> wake_if_work() :: else fi;
        ended == JOBS - 1 -> searching++
     :: else
     fi;
     d_step { is_long = 0; position = returned; returned++ };
     d_step { owner[slot] = HOST; returns[position % SLOTS] = (position + 1) * SLOTS + slot };
     if
     :: bell_rings && watched[slot] ->
        atomic { count = rung; rung = 1 };
        if :: !count -> bell = 1 :: else fi
     :: else
     fi;
     atomic { position = 0; slot = 0; count = 0; goto again };
idle:
     atomic { lane = 0; position = 0 };
     if
     :: gpu -> break
     :: !gpu && !workers_sleep && (HAS_WORK(0) || HAS_WORK(1) || closed)
     :: workers_sleep ->
        sleeping++; searching--;
        if :: flaw != NO_LOOK_BEFORE_SLEEP -> wake_if_work() :: else fi;
        atomic { pipe > 0 -> pipe-- }
     fi;
again:
     skip
  od;
  present--
}

inline launch() { atomic { present = 2; run worker(); run worker() } }

/* Wait as the collector does. It has a clock too, but must not need it here. */
inline attend() {
  if
  :: gpu && present == 0 -> launch()
  :: !bell_rings && HAS_RETURN
  :: atomic { bell -> bell = 0 }; collect(); rung = 0
  fi;
  collect()
}

init {
  byte posted, slot, lane, count, own;
  c_code { now.parts = atoi(getenv("PARTS")); now.flaw = atoi(getenv("FLAW")); };
  if :: !gpu -> launch() :: else fi;
  do
  :: posted < JOBS && (state[0] == FREE || state[1] == FREE) ->
     atomic {
       own = (state[0] == FREE -> 0 : 1);
       assert(owner[own] == HOST);
       job[own] = posted; state[own] = WAITING; watched[own] = 0; posted++;
       if :: lane = 0 :: two_lanes && posted > 1 -> lane = 1 fi
     };
     cells[lane * SLOTS + tail[lane] % SLOTS] = own;
     d_step { tail[lane]++; lane = 0 };
     if :: workers_sleep -> wake() :: else fi;
     if
     :: posted == 2 ->
        atomic {
          if
          :: state[own] == WAITING || flaw == BLIND_CANCEL ->
             state[own] = WITHDRAWN; cancelled[job[own]] = 1; conclude(own)
          :: else
          fi
        }
     :: skip
     fi;
     d_step { watched[own] = bell_rings > 0; own = 0 };
     if :: bell_rings && flaw != NO_LOOK_AFTER_WATCH -> collect() :: else fi
  :: ended == JOBS -> break
  :: else -> attend()
  od;
  atomic { closed = 1; pipe = pipe + 2 };
  for (count : 0 .. JOBS - 1) {
    assert(ends[count] == 1 && (cancelled[count] || runs[count] == 1))
  }
}
