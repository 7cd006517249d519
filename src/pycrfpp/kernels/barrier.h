/* A barrier for threads that meet every few microseconds, far too often to sleep.
 *
 * state[0] counts arrivals and only grows. Python sets state[CANCELLED] to release everyone.
 */
#pragma once
#include <stdint.h>

enum { CANCELLED = 16 };

#ifdef _MSC_VER
#include <windows.h>
#define ARRIVE(p) InterlockedIncrement64(p)
#define READ(p) InterlockedOr64(p, 0)
#define GIVE_WAY SwitchToThread
#else
#include <sched.h>
#define ARRIVE(p) __atomic_add_fetch(p, 1, __ATOMIC_ACQ_REL)
#define READ(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define GIVE_WAY sched_yield
#endif

/* Wait for all of the team. Return 0 if the work was cancelled. */
static inline int meet(int64_t *state, int64_t team) {
    if (team == 1) return 1;
    const int64_t goal = (ARRIVE(state) + team - 1) / team * team;
    for (int64_t spins = 0; READ(state) < goal; spins++) {
        if (spins < 4000) continue;
        if (READ(state + CANCELLED)) return 0;
        GIVE_WAY(); /* the thread we wait for may need this CPU */
    }
    return 1;
}
