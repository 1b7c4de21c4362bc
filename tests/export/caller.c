/* Calls an exported function in the harshest setting that its header allows: on a small stack, in
 * a strange floating-point mode, with rubbish in the workspace, and with read-only arguments. Each
 * array ends at a page that cannot be read.
 *
 * Standard input has 64-bit words: the bytes of the workspace and the counts of inputs and outputs.
 * For each input its bytes and its data follow, and for each output its bytes and the input whose
 * memory it takes, or -1. Standard output gets the status as a word, and then the outputs. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { kMaxPointers = 256, kPage = 4096, kStackBytes = 128 << 10 };

/* A function ignores the pointers that follow its own. */
#define FOUR(at) p[at], p[at + 1], p[at + 2], p[at + 3]
#define SIXTEEN(at) FOUR(at), FOUR(at + 4), FOUR(at + 8), FOUR(at + 12)
#define SIXTY_FOUR(at) SIXTEEN(at), SIXTEEN(at + 16), SIXTEEN(at + 32), SIXTEEN(at + 48)
int subject(void* first, ...);
int subject_supported(void);

static char* p[kMaxPointers];
static int64_t sizes[kMaxPointers], status;

/* The strange mode rounds up, flushes subnormal numbers, and where it can traps on everything. */
#ifdef __aarch64__
static const uint64_t kStrangeMode = 0x01400000;
static void set_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0; msr fpsr, xzr" ::"r"(mode)); }
static uint64_t mode_and_flags(void) {
  uint64_t mode, flags;
  __asm__ volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(mode), "=r"(flags));
  return mode | flags << 32;
}
#else
static const uint64_t kStrangeMode = 0xc040;
static void set_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
static uint64_t mode_and_flags(void) { return __builtin_ia32_stmxcsr(); }
#endif

static void require(int holds, const char* complaint) {
  if (holds) return;
  fputs(complaint, stderr);
  exit(1);
}

static int64_t read_word(void) {
  int64_t word;
  require(fread(&word, sizeof word, 1, stdin) == 1, "the input ends early");
  return word;
}

static int64_t whole_pages(int64_t bytes) { return (bytes + kPage - 1) / kPage * kPage; }

static void protect(char* array, int64_t bytes, int access) {
  mprotect(array + bytes - whole_pages(bytes), whole_pages(bytes), access);
}

static char* new_array(int64_t bytes) {
  char* pages = mmap(NULL, whole_pages(bytes) + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
  require(pages != MAP_FAILED, "out of memory");
  char* array = pages + kPage + whole_pages(bytes) - bytes;
  protect(array, bytes, PROT_READ | PROT_WRITE);
  return memset(array, 0xff, bytes);
}

static void* call(void* nothing) {
  set_mode(kStrangeMode);
  status = subject(SIXTY_FOUR(0), SIXTY_FOUR(64), SIXTY_FOUR(128), SIXTY_FOUR(192));
  require(mode_and_flags() == kStrangeMode, "the floating-point mode or flags have changed");
  return nothing;
}

int main(void) {
  require(subject_supported() == 1, "this processor is not supported");
  const int64_t workspace_bytes = read_word(), inputs = read_word(), count = inputs + read_word();
  require(count < kMaxPointers, "there are too many arrays");
  for (int64_t i = 0; i < inputs; ++i) {
    sizes[i] = read_word();
    p[i] = new_array(sizes[i]);
    require(fread(p[i], 1, sizes[i], stdin) == (size_t)sizes[i], "the input ends early");
    protect(p[i], sizes[i], PROT_READ);
  }
  for (int64_t i = inputs; i < count; ++i) {
    sizes[i] = read_word();
    const int64_t shared = read_word();
    p[i] = shared < 0 ? new_array(sizes[i]) : p[shared];
    protect(p[i], sizes[i], PROT_READ | PROT_WRITE);
  }
  /* The workspace begins one byte past a multiple of 64. */
  p[count] = new_array(workspace_bytes + 63);

  pthread_attr_t small_stack;
  pthread_t thread;
  pthread_attr_init(&small_stack);
  require(pthread_attr_setstacksize(&small_stack, kStackBytes) == 0, "cannot size the stack");
  require(pthread_create(&thread, &small_stack, call, NULL) == 0, "cannot start a thread");
  pthread_join(thread, NULL);
  fwrite(&status, sizeof status, 1, stdout);
  for (int64_t i = inputs; i < count; ++i) fwrite(p[i], 1, sizes[i], stdout);
  return 0;
}
