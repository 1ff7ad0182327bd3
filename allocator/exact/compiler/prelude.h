/* Included ahead of every file that is compiled with `oakum cflags`, so it keeps to C89. */
#pragma GCC system_header

/* The hooks are the sanitizer's, but code that adapts itself to the sanitizer should not. */
#undef __SANITIZE_THREAD__

#if !defined(__clang__) && !defined(__ASSEMBLER__)

#if defined(__x86_64__) && defined(__LP64__) && !defined(__OAKUM_INTEL_SYNTAX)
#include "inline_hooks.h"
#endif

/* gcc expands these in line, where no hook sees them. The C++ library and _FORTIFY_SOURCE name them
   directly, which -fno-builtin does not stop, so they are turned into calls. */
#define __OAKUM_CALLS(name) __asm__(name) __attribute__((__nothrow__, __visibility__("default")))
#ifdef __cplusplus
extern "C" {
#endif
void* __oakum_memcpy(void*, const void*, __SIZE_TYPE__) __OAKUM_CALLS("memcpy");
void* __oakum_memmove(void*, const void*, __SIZE_TYPE__) __OAKUM_CALLS("memmove");
void* __oakum_memset(void*, int, __SIZE_TYPE__) __OAKUM_CALLS("memset");
int __oakum_memcmp(const void*, const void*, __SIZE_TYPE__) __OAKUM_CALLS("memcmp");
void* __oakum_memcpy_chk(void*, const void*, __SIZE_TYPE__, __SIZE_TYPE__)
    __OAKUM_CALLS("__memcpy_chk");
void* __oakum_memmove_chk(void*, const void*, __SIZE_TYPE__, __SIZE_TYPE__)
    __OAKUM_CALLS("__memmove_chk");
void* __oakum_memset_chk(void*, int, __SIZE_TYPE__, __SIZE_TYPE__) __OAKUM_CALLS("__memset_chk");
void* __oakum_mempcpy_chk(void*, const void*, __SIZE_TYPE__, __SIZE_TYPE__)
    __OAKUM_CALLS("__mempcpy_chk");
char* __oakum_strcpy_chk(char*, const char*, __SIZE_TYPE__) __OAKUM_CALLS("__strcpy_chk");
char* __oakum_stpcpy_chk(char*, const char*, __SIZE_TYPE__) __OAKUM_CALLS("__stpcpy_chk");
char* __oakum_strcat_chk(char*, const char*, __SIZE_TYPE__) __OAKUM_CALLS("__strcat_chk");
char* __oakum_strncpy_chk(char*, const char*, __SIZE_TYPE__, __SIZE_TYPE__)
    __OAKUM_CALLS("__strncpy_chk");
char* __oakum_stpncpy_chk(char*, const char*, __SIZE_TYPE__, __SIZE_TYPE__)
    __OAKUM_CALLS("__stpncpy_chk");
char* __oakum_strncat_chk(char*, const char*, __SIZE_TYPE__, __SIZE_TYPE__)
    __OAKUM_CALLS("__strncat_chk");
int __oakum_sprintf_chk(char*, int, __SIZE_TYPE__, const char*, ...) __OAKUM_CALLS("__sprintf_chk");
int __oakum_snprintf_chk(char*, __SIZE_TYPE__, int, __SIZE_TYPE__, const char*, ...)
    __OAKUM_CALLS("__snprintf_chk");
#ifdef __cplusplus
}
#endif

#define __builtin_memcpy(...) __oakum_memcpy(__VA_ARGS__)
#define __builtin_memmove(...) __oakum_memmove(__VA_ARGS__)
#define __builtin_memset(...) __oakum_memset(__VA_ARGS__)
#define __builtin___memcpy_chk(...) __oakum_memcpy_chk(__VA_ARGS__)
#define __builtin___memmove_chk(...) __oakum_memmove_chk(__VA_ARGS__)
#define __builtin___memset_chk(...) __oakum_memset_chk(__VA_ARGS__)
#define __builtin___mempcpy_chk(...) __oakum_mempcpy_chk(__VA_ARGS__)
#define __builtin___strcpy_chk(...) __oakum_strcpy_chk(__VA_ARGS__)
#define __builtin___stpcpy_chk(...) __oakum_stpcpy_chk(__VA_ARGS__)
#define __builtin___strcat_chk(...) __oakum_strcat_chk(__VA_ARGS__)
#define __builtin___strncpy_chk(...) __oakum_strncpy_chk(__VA_ARGS__)
#define __builtin___stpncpy_chk(...) __oakum_stpncpy_chk(__VA_ARGS__)
#define __builtin___strncat_chk(...) __oakum_strncat_chk(__VA_ARGS__)
#define __builtin___sprintf_chk(...) __oakum_sprintf_chk(__VA_ARGS__)
#define __builtin___snprintf_chk(...) __oakum_snprintf_chk(__VA_ARGS__)
#ifdef __cplusplus
#define __builtin_memcmp(...) \
  (__builtin_is_constant_evaluated() ? __builtin_memcmp(__VA_ARGS__) : __oakum_memcmp(__VA_ARGS__))
#endif

#endif
