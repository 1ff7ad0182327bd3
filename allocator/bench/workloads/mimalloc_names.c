// conda-forge's mimalloc does not replace malloc. This gives its functions the standard names, at
// the cost of one jump each. It needs none of mimalloc's headers.
#ifdef __x86_64__
#define JUMP(target) "jmp *" #target "@GOTPCREL(%rip)"
#else
#define JUMP(target) "b " #target
#endif

#define FORWARD(name, target) \
  __asm__(".text; .globl " #name "; .type " #name ", %function; " #name ": " JUMP(target))

FORWARD(malloc, mi_malloc);
FORWARD(calloc, mi_calloc);
FORWARD(realloc, mi_realloc);
FORWARD(free, mi_free);
FORWARD(memalign, mi_memalign);
FORWARD(aligned_alloc, mi_aligned_alloc);
FORWARD(posix_memalign, mi_posix_memalign);
FORWARD(valloc, mi_valloc);
FORWARD(malloc_usable_size, mi_usable_size);
FORWARD(_Znwm, mi_new);
FORWARD(_ZdlPv, mi_free);
FORWARD(_ZdlPvm, mi_free);
