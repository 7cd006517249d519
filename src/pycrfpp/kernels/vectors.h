/* One vocabulary of vector operations for SSE2, AVX2, AVX-512, NEON and plain C.
 *
 * A `real` is a float or, if FLOAT64 is defined, a double; doubles always take the plain C form.
 * `vec` holds LANES reals and `wide` holds WIDE_LANES doubles. No address needs alignment.
 * v_load_first and v_store_first touch only the first n reals, 1 <= n <= LANES. On x86 they may
 * still wait for the cache line that holds the rest, so scattered rows use whole vectors if they can.
 * v_max(a, b) gives b where a is NaN. w_above(a, b) has a bit for each lane where a > b, and
 * w_if_above(a, b, x, y) is x in those lanes and y in the others.
 */
#pragma once
#include <math.h>
#include <stdint.h>

#ifdef _MSC_VER
#define INLINE static __forceinline
#else
#define INLINE static inline __attribute__((always_inline))
#endif

#ifdef FLOAT64
typedef double real;
#else
typedef float real;
#endif

#if !defined(FLOAT64) && (defined(__x86_64__) || defined(_M_X64))
#include <immintrin.h>

INLINE __m128 load_up_to_4(const float *p, int n) {
    if (n == 4) return _mm_loadu_ps(p);
    return _mm_setr_ps(p[0], n > 1 ? p[1] : 0, n > 2 ? p[2] : 0, 0);
}
INLINE void store_up_to_4(float *p, __m128 a, int n) {
    if (n == 4) { _mm_storeu_ps(p, a); return; }
    if (n & 2) { _mm_storel_pi((__m64 *)p, a); a = _mm_movehl_ps(a, a); p += 2; }
    if (n & 1) _mm_store_ss(p, a);
}

#if defined(__AVX512F__)
#define LANES 16
#define X86(name) _mm512_##name
typedef __m512 vec;
typedef __m512d wide;
#define v_load_first(p, n) _mm512_maskz_loadu_ps((__mmask16)((1u << (n)) - 1), p)
#define v_store_first(p, a, n) _mm512_mask_storeu_ps(p, (__mmask16)((1u << (n)) - 1), a)
#define v_fma _mm512_fmadd_ps
#define v_shift_23(a) _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(a), 23))
#define v_sum _mm512_reduce_add_ps
#define v_largest _mm512_reduce_max_ps
#define w_load_reals(p) _mm512_cvtps_pd(_mm256_loadu_ps(p))
#define w_above(a, b) _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ)
#define w_if_above(a, b, x, y) _mm512_mask_blend_pd(w_above(a, b), y, x)
#define w_store_ints(p, a) _mm256_storeu_si256((__m256i *)(p), _mm512_cvttpd_epi32(a))
#define w_largest _mm512_reduce_max_pd

#elif defined(__AVX2__)
#define LANES 8
#define X86(name) _mm256_##name
typedef __m256 vec;
typedef __m256d wide;
INLINE vec v_load_first(const float *p, int n) {
    if (n == 8) return _mm256_loadu_ps(p);
    if (n == 4) return _mm256_zextps128_ps256(_mm_loadu_ps(p));
    const __m256i lane = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return _mm256_maskload_ps(p, _mm256_cmpgt_epi32(_mm256_set1_epi32(n), lane));
}
INLINE void v_store_first(float *p, vec a, int n) { /* masked stores are slow on AMD Zen 1-3 */
    if (n == 8) { _mm256_storeu_ps(p, a); return; }
    store_up_to_4(p, _mm256_castps256_ps128(a), n < 4 ? n : 4);
    if (n > 4) store_up_to_4(p + 4, _mm256_extractf128_ps(a, 1), n - 4);
}
#define v_fma _mm256_fmadd_ps
#define v_shift_23(a) _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(a), 23))
#define HALVE(op, a) op(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1))
#define w_load_reals(p) _mm256_cvtps_pd(_mm_loadu_ps(p))
#define w_above(a, b) _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_GT_OQ))
#define w_if_above(a, b, x, y) _mm256_blendv_pd(y, x, _mm256_cmp_pd(a, b, _CMP_GT_OQ))
#define w_store_ints(p, a) _mm_storeu_si128((__m128i *)(p), _mm256_cvttpd_epi32(a))
INLINE double w_largest(wide a) {
    const __m128d b = _mm_max_pd(_mm256_castpd256_pd128(a), _mm256_extractf128_pd(a, 1));
    return _mm_cvtsd_f64(_mm_max_sd(b, _mm_unpackhi_pd(b, b)));
}

#else
#define LANES 4
#define X86(name) _mm_##name
typedef __m128 vec;
typedef __m128d wide;
#define v_load_first load_up_to_4
#define v_store_first store_up_to_4
#define v_fma(a, b, c) _mm_add_ps(_mm_mul_ps(a, b), c)
#define v_shift_23(a) _mm_castsi128_ps(_mm_slli_epi32(_mm_castps_si128(a), 23))
#define HALVE(op, a) (a)
#define w_load_reals(p) _mm_cvtps_pd(_mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)(p))))
#define w_above(a, b) _mm_movemask_pd(_mm_cmpgt_pd(a, b))
#define w_if_above(a, b, x, y) \
    _mm_or_pd(_mm_and_pd(_mm_cmpgt_pd(a, b), x), _mm_andnot_pd(_mm_cmpgt_pd(a, b), y))
#define w_store_ints(p, a) _mm_storel_epi64((__m128i *)(p), _mm_cvttpd_epi32(a))
INLINE double w_largest(wide a) { return _mm_cvtsd_f64(_mm_max_sd(a, _mm_unpackhi_pd(a, a))); }
#endif

#if LANES < 16
#define REDUCTION(name, op)                                       \
    INLINE float name(vec a) {                                    \
        __m128 b = HALVE(op, a);                                  \
        b = op(b, _mm_movehl_ps(b, b));                           \
        return _mm_cvtss_f32(op(b, _mm_shuffle_ps(b, b, 1)));     \
    }
REDUCTION(v_sum, _mm_add_ps)
REDUCTION(v_largest, _mm_max_ps)
#endif

#define WIDE_LANES (LANES / 2)
#define v_load X86(loadu_ps)
#define v_store X86(storeu_ps)
#define v_splat X86(set1_ps)
#define v_add X86(add_ps)
#define v_sub X86(sub_ps)
#define v_mul X86(mul_ps)
#define v_div X86(div_ps)
#define v_max X86(max_ps)
#define v_min X86(min_ps)
#define w_load X86(loadu_pd)
#define w_store X86(storeu_pd)
#define w_splat X86(set1_pd)
#define w_add X86(add_pd)
#define w_max X86(max_pd)

#elif !defined(FLOAT64) && (defined(__aarch64__) || defined(_M_ARM64))
#include <arm_neon.h>
#define LANES 4
#define WIDE_LANES 2
typedef float32x4_t vec;
typedef float64x2_t wide;
#define v_load vld1q_f32
#define v_store vst1q_f32
#define v_splat vdupq_n_f32
#define v_add vaddq_f32
#define v_sub vsubq_f32
#define v_mul vmulq_f32
#define v_div vdivq_f32
#define v_max vmaxnmq_f32
#define v_min vminnmq_f32
#define v_fma(a, b, c) vfmaq_f32(c, a, b)
#define v_shift_23(a) vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(a), 23))
#define v_sum vaddvq_f32
#define v_largest vmaxnmvq_f32
#define w_load_reals(p) vcvt_f64_f32(vld1_f32(p))
#define w_store vst1q_f64
#define w_splat vdupq_n_f64
#define w_add vaddq_f64
#define w_max vmaxq_f64
#define w_load vld1q_f64
#define w_if_above(a, b, x, y) vbslq_f64(vcgtq_f64(a, b), x, y)
#define w_store_ints(p, a) vst1_s32(p, vmovn_s64(vcvtq_s64_f64(a)))
#define w_largest vmaxvq_f64
INLINE int w_above(wide a, wide b) {
    const uint64x2_t above = vcgtq_f64(a, b);
    return (int)((vgetq_lane_u64(above, 0) & 1) | (vgetq_lane_u64(above, 1) & 2));
}
INLINE vec v_load_first(const float *p, int n) {
    if (n == 4) return v_load(p);
    vec a = vld1q_lane_f32(p, v_splat(0), 0);
    if (n > 1) a = vld1q_lane_f32(p + 1, a, 1);
    return n > 2 ? vld1q_lane_f32(p + 2, a, 2) : a;
}
INLINE void v_store_first(float *p, vec a, int n) {
    if (n == 4) { v_store(p, a); return; }
    vst1q_lane_f32(p, a, 0);
    if (n > 1) vst1q_lane_f32(p + 1, a, 1);
    if (n > 2) vst1q_lane_f32(p + 2, a, 2);
}

#else
#define LANES 1
#define WIDE_LANES 1
typedef real vec;
typedef double wide;
#define v_load(p) (*(p))
#define v_store(p, a) (*(p) = (a))
#define v_load_first(p, n) v_load(p)
#define v_store_first(p, a, n) v_store(p, a)
#define v_splat(x) ((real)(x))
#define v_add(a, b) ((a) + (b))
#define v_sub(a, b) ((a) - (b))
#define v_mul(a, b) ((a) * (b))
#define v_div(a, b) ((a) / (b))
#define v_fma(a, b, c) ((a) * (b) + (c))
#define v_sum(a) (a)
#define v_largest(a) (a)
#define w_load_reals(p) ((double)*(p))
#define w_store v_store
#define w_splat(x) ((double)(x))
#define w_add v_add
#define w_load v_load
#define w_above(a, b) ((a) > (b))
#define w_if_above(a, b, x, y) ((a) > (b) ? (x) : (y))
#define w_store_ints(p, a) (*(p) = (int32_t)(a))
#define w_largest(a) (a)
INLINE vec v_max(vec a, vec b) { return a > b ? a : b; }
INLINE vec v_min(vec a, vec b) { return a < b ? a : b; }
INLINE wide w_max(wide a, wide b) { return a > b ? a : b; }
INLINE vec v_exp(vec x) { return x == x ? (real)exp(x) : 0; }
#endif

#if LANES > 1
/* exp(x) for x < 88, to two units in the last place; exactly 0 below -87.7 and for NaN.
 * Write x = n log 2 + r, with log 2 in two parts so that r is exact (Cody and Waite, 1980). Then
 * exp(r) is a Taylor series. ROUNDER is 1.5 * 2^23 + 127: adding it rounds to a whole number and
 * leaves n + 127 in the low bits, which shift into the exponent of 2^n. */
INLINE vec v_exp(vec x) {
    const vec ROUNDER = v_splat(12582912.0f + 127.0f);
    x = v_max(x, v_splat(-88.0f));
    vec biased = v_fma(x, v_splat(1.44269504f), ROUNDER);
    vec n = v_sub(biased, ROUNDER);
    vec r = v_fma(n, v_splat(2.12194440e-4f), v_fma(n, v_splat(-0.693359375f), x));
    vec series = v_fma(r, v_splat(1.0f / 5040), v_splat(1.0f / 720));
    series = v_fma(r, series, v_splat(1.0f / 120));
    series = v_fma(r, series, v_splat(1.0f / 24));
    series = v_fma(r, series, v_splat(1.0f / 6));
    series = v_fma(r, series, v_splat(0.5f));
    series = v_fma(r, series, v_splat(1.0f));
    series = v_fma(r, series, v_splat(1.0f));
    return v_mul(series, v_shift_23(biased));
}
#endif
