// Runs a generated kernel with one fiber per lane, and stops it at the first fault.
//
// Kernels are compiled with -fsanitize=thread and parts of -fsanitize=undefined, but linked with
// the hooks below instead of the sanitizers' libraries. So every load and store arrives here,
// where it is judged by CUDA's rules.
#include <setjmp.h>
#include <ucontext.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "cuda.h"

namespace {

constexpr int WARP = 32, MAX_LANES = 1024, SEVERAL = -1, GARBAGE = 0xA5;
constexpr long STACK_BYTES = 128 << 10, SCRATCH_MARGIN = 1 << 20;

enum Access { READ, WRITE, ATOMIC };
const char* const ACCESS_NAMES[] = {"read", "write", "atomic update"};

// An epoch is the stretch between two barriers. Epochs count up through all tasks of a launch.
struct Visit { int epoch, lane; };
struct Cell { Visit last[3]; };
struct Memory {
  char *first, *last;
  int cell_bits;
  Cell* cells;
  void* scratch_identity;
};

enum State { RUNNING, AT_EXCHANGE, AT_BARRIER, FINISHED };
struct Lane {
  jmp_buf place;
  State state;
  int line, turn;
  unsigned long long offered[2];
};

Lane lanes[MAX_LANES];
alignas(64) char stacks[MAX_LANES][STACK_BYTES];
jmp_buf scheduler, escape;
std::vector<Memory> memories;
void (*kernel)(const void*);
const void* arguments;
long argument_bytes;
int n_fibers, lane, task, epoch, first_epoch;
char fault[300];

[[noreturn]] void fail(const char* what, int line = 0) {
  int n = snprintf(fault, sizeof fault, "%s (task %d, lane %d)", what, task, lane);
  if (line) snprintf(fault + n, sizeof fault - n, " at line %d", line);
  n_fibers = 0;  // their stacks are abandoned half way
  _longjmp(escape, 1);
}

void pause(State state, int line) {
  lanes[lane].state = state;
  lanes[lane].line = line;
  if (!_setjmp(lanes[lane].place)) _longjmp(scheduler, 1);
}

void fiber() {
  for (;;) {
    pause(FINISHED, 0);
    kernel(arguments);
  }
}

// ucontext makes a system call per switch, so it only starts the fibers.
__attribute__((noinline)) void start_fiber() {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[lane], 0, STACK_BYTES};
  makecontext(&context, fiber, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}

__attribute__((noinline)) void resume() {
  if (!_setjmp(scheduler)) _longjmp(lanes[lane].place, 1);
}

void require_together(int first, int n) {
  for (lane = first; lane < first + n; lane++)
    if (lanes[lane].state != lanes[first].state || lanes[lane].line != lanes[first].line)
      fail("divergence: not all lanes reach the same collective", lanes[first].line);
}

void run_task(int n_lanes, bool backwards) {
  first_epoch = epoch + 1;
  for (Memory& memory : memories)
    if (memory.scratch_identity) {
      memset(memory.first, GARBAGE, memory.last - memory.first);
      memset(memory.cells, 0, ((memory.last - memory.first) >> memory.cell_bits) * sizeof(Cell));
    }
  for (int each = 0; each < n_lanes; each++) lanes[each].turn = 0;
  do {
    epoch++;
    for (int step = 0; step < n_lanes; step += WARP) {
      int first = backwards ? n_lanes - WARP - step : step;
      do {
        for (int i = 0; i < WARP; i++) {
          lane = first + (backwards ? WARP - 1 - i : i);
          resume();
        }
        require_together(first, WARP);
      } while (lanes[first].state == AT_EXCHANGE);
    }
    require_together(0, n_lanes);
  } while (lanes[0].state == AT_BARRIER);
}

void visit(Cell& cell, Access access) {
  for (Access other : {READ, WRITE, ATOMIC}) {
    Visit last = cell.last[other];
    if (!last.epoch || (other == access && access != WRITE)) continue;
    bool other_task = last.epoch < first_epoch;
    if (other_task || (last.epoch == epoch && last.lane != lane)) {
      static char message[100];
      snprintf(message, sizeof message, "race: a %s meets the %s of another %s",
               ACCESS_NAMES[access], ACCESS_NAMES[other], other_task ? "task" : "lane");
      fail(message);
    }
  }
  Visit& own = cell.last[access];
  if (own.epoch == epoch) own.lane = own.lane == lane ? lane : SEVERAL;
  else if (!own.epoch || own.epoch >= first_epoch) own = {epoch, lane};
}

void touch(char* at, long bytes, Access access) {
  if (uintptr_t(at - stacks[lane]) < STACK_BYTES) return;
  for (Memory& memory : memories)
    if (at >= memory.first && at + bytes <= memory.last) {
      long offset = at - memory.first;
      for (long i = offset >> memory.cell_bits; i <= (offset + bytes - 1) >> memory.cell_bits; i++)
        visit(memory.cells[i], access);
      if (&memory != memories.data()) std::swap(memory, (&memory)[-1]);  // hot ones come first
      return;
    }
  if (access != READ || uintptr_t(at - (char*)arguments) >= uintptr_t(argument_bytes))
    fail(access == READ ? "read out of bounds" : "write out of bounds");
}

void watch(char* first, long bytes, long element_bytes, void* scratch_identity) {
  int bits = __builtin_ctzl(element_bytes | 4);
  auto cells = (Cell*)calloc((bytes >> bits) + 1, sizeof(Cell));
  memories.push_back({first, first + bytes, bits, cells, scratch_identity});
}

struct Location { const char* file; int line; };

}  // namespace

extern "C" {

// `arrays` holds (address, bytes, element bytes) for each array that the kernel may touch.
const char* emulator_launch(void (*entry)(const void*), const void* packed, long packed_bytes,
                            int n_tasks, int n_lanes, const long* arrays, int n_arrays) {
  static bool backwards;
  kernel = entry, arguments = packed, argument_bytes = packed_bytes, epoch = 0, fault[0] = 0;
  for (const long* array = arrays; array < arrays + 3 * n_arrays; array += 3)
    watch((char*)array[0], array[1], array[2], nullptr);
  for (lane = n_fibers; n_fibers < n_lanes; lane = ++n_fibers) start_fiber();
  if (!_setjmp(escape))
    for (task = n_tasks - 1; task >= 0; task--) run_task(n_lanes, backwards = !backwards);
  for (Memory& memory : memories) {
    free(memory.cells);
    if (memory.scratch_identity) free(memory.first - SCRATCH_MARGIN);
  }
  memories.clear();
  return fault;
}

int emulator_lane() { return lane; }
int emulator_task() { return task; }
void emulator_barrier(int line) { pause(AT_BARRIER, line); }
void emulator_atomic(void* address, long bytes) { touch((char*)address, bytes, ATOMIC); }

void emulator_require_global(void* address, int line) {
  for (Memory& memory : memories)
    if (memory.scratch_identity && address >= memory.first && address < memory.last)
      fail("scratch memory is taken for global", line);
}

unsigned long long emulator_exchange(Exchange how, unsigned long long bits, int which, int line) {
  int turn = lanes[lane].turn ^= 1;  // two slots, since a lane may run one exchange ahead
  lanes[lane].offered[turn] = bits;
  pause(AT_EXCHANGE, line);
  int own = lane % WARP;
  Lane* warp = &lanes[lane - own];
  if (how == FROM_LANE) return warp[which % WARP].offered[turn];
  if (how == FROM_BELOW) return warp[own >= which ? own - which : own].offered[turn];
  if (how == FROM_PARTNER) return warp[own ^ which].offered[turn];
  unsigned long long votes = 0;
  for (int each = 0; each < WARP; each++) votes |= warp[each].offered[turn] << each;
  return votes;
}

void* emulator_scratch(void* identity, long n, long element_bytes) {
  for (Memory& memory : memories)
    if (memory.scratch_identity == identity) return memory.first;
  char* first = (char*)malloc(n * element_bytes + 2 * SCRATCH_MARGIN) + SCRATCH_MARGIN;
  watch((char*)memset(first, GARBAGE, n * element_bytes), n * element_bytes, element_bytes, identity);
  return first;
}

#define HOOKS(bytes) \
  void __tsan_read##bytes(char* at) { touch(at, bytes, READ); } \
  void __tsan_write##bytes(char* at) { touch(at, bytes, WRITE); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(char* at, long bytes) { touch(at, bytes, READ); }
void __tsan_write_range(char* at, long bytes) { touch(at, bytes, WRITE); }
void __tsan_init() {}

#define TRAP(name, what) \
  void __ubsan_handle_##name(Location* where) { fail(what, where->line); }
TRAP(add_overflow, "integer overflow")
TRAP(sub_overflow, "integer overflow")
TRAP(mul_overflow, "integer overflow")
TRAP(negate_overflow, "integer overflow")
TRAP(divrem_overflow, "division by zero")
TRAP(shift_out_of_bounds, "integer overflow in a shift")
TRAP(float_cast_overflow, "integer overflow in a cast from float")
}
