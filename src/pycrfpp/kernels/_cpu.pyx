"""Which instruction sets this CPU and operating system can run."""

cdef extern from *:
    """
    #if defined(_M_X64)
    #include <intrin.h>
    #if defined(__GNUC__) || defined(__clang__)
    __attribute__((target("xsave")))  /* only MSVC allows _xgetbv without this */
    #endif
    static int has(int leaf7_bits, int state_bits) {
        int r[4];
        __cpuid(r, 0);
        if (r[0] < 7) return 0;
        __cpuid(r, 1);
        if (!(r[2] >> 12 & 1) || !(r[2] >> 27 & 1)) return 0;  /* FMA, OSXSAVE */
        __cpuidex(r, 7, 0);
        return (r[1] & leaf7_bits) == leaf7_bits && (_xgetbv(0) & state_bits) == state_bits;
    }
    #define HAS_AVX2 has(1 << 5, 0x06)
    #define HAS_AVX512 has((int)0xD0030020, 0xE6)  /* AVX2 and AVX-512 F, DQ, CD, BW, VL */
    #elif defined(__x86_64__)
    #define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #define HAS_AVX512 (HAS_AVX2 && __builtin_cpu_supports("avx512f"))
    #else
    #define HAS_AVX2 0
    #define HAS_AVX512 0
    #endif
    """
    bint HAS_AVX2
    bint HAS_AVX512


def instruction_sets():
    """Return their names, from the narrowest vectors to the widest."""
    present = {"baseline": True, "avx2": HAS_AVX2, "avx512": HAS_AVX512}
    return [name for name in present if present[name]]
