/* A barrier for threads that meet every few microseconds, far too often to sleep. */
#pragma once
#include <stdint.h>

#ifdef _MSC_VER
#include <windows.h>
#define INCREMENT(p) InterlockedIncrement64(p)
#define READ(p) InterlockedOr64(p, 0)
#define GIVE_WAY SwitchToThread
#else
#include <sched.h>
#define INCREMENT(p) __atomic_add_fetch(p, 1, __ATOMIC_ACQ_REL)
#define READ(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define GIVE_WAY sched_yield
#endif

typedef struct {
    int64_t team, arrivals, cancelled;
} Meeting;

static inline void cancel(Meeting *meeting) { INCREMENT(&meeting->cancelled); }

/* Wait for all of the team. Return 0 if the work was cancelled. */
static inline int meet(Meeting *meeting) {
    const int64_t team = meeting->team;
    if (team == 1) return 1;
    const int64_t goal = (INCREMENT(&meeting->arrivals) + team - 1) / team * team;
    for (int64_t spins = 0; READ(&meeting->arrivals) < goal; spins++) {
        if (spins < 4000) continue;
        if (READ(&meeting->cancelled)) return 0;
        GIVE_WAY(); /* the thread we wait for may need this CPU */
    }
    return 1;
}
