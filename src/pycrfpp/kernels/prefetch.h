/* Start loading memory that will be needed soon. Any address will do. */
#pragma once

#ifdef __GNUC__
static inline void prefetch(const void *address) {
    __builtin_prefetch(address);
    __asm__ volatile(""); /* or GCC deletes a function that does nothing else */
}
#elif defined(_M_X64)
#include <xmmintrin.h>
#define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#else
#define prefetch(address) ((void)0)
#endif
