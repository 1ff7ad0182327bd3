// Comes before every file of this build, so that libc and the sanitizer keep their own malloc.
#pragma once

#pragma redefine_extname aligned_alloc tested_aligned_alloc
#pragma redefine_extname calloc tested_calloc
#pragma redefine_extname cfree tested_cfree
#pragma redefine_extname free tested_free
#pragma redefine_extname free_aligned_sized tested_free_aligned_sized
#pragma redefine_extname free_sized tested_free_sized
#pragma redefine_extname mallinfo tested_mallinfo
#pragma redefine_extname mallinfo2 tested_mallinfo2
#pragma redefine_extname malloc tested_malloc
#pragma redefine_extname malloc_stats tested_malloc_stats
#pragma redefine_extname malloc_trim tested_malloc_trim
#pragma redefine_extname malloc_usable_size tested_malloc_usable_size
#pragma redefine_extname mallopt tested_mallopt
#pragma redefine_extname memalign tested_memalign
#pragma redefine_extname posix_memalign tested_posix_memalign
#pragma redefine_extname pvalloc tested_pvalloc
#pragma redefine_extname realloc tested_realloc
#pragma redefine_extname reallocarray tested_reallocarray
#pragma redefine_extname valloc tested_valloc
