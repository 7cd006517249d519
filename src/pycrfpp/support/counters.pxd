# Counters by which threads wait for each other, where they meet too often to sleep.
#
# Whatever a thread wrote before it increments a counter is seen by a thread that reads the result.

from libc.stdint cimport int64_t

cdef extern from * nogil:
    """
    #ifdef _WIN32
    #include <windows.h>
    #define pycrfpp_increment(p) InterlockedIncrement64(p)
    #define pycrfpp_current(p) InterlockedOr64(p, 0)
    #define pycrfpp_give_way SwitchToThread
    #else
    #include <sched.h>
    #define pycrfpp_increment(p) __atomic_add_fetch(p, 1, __ATOMIC_ACQ_REL)
    #define pycrfpp_current(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
    #define pycrfpp_give_way sched_yield
    #endif
    """
    int64_t increment "pycrfpp_increment" (int64_t* counter)  # returns the new value
    int64_t current "pycrfpp_current" (int64_t* counter)
    void give_way "pycrfpp_give_way" ()

cdef enum:
    SPINS = 20000  # some microseconds' worth


cdef struct Counter:
    int64_t value
    char padding[120]  # CPUs fetch cache lines in pairs, and no two counters should share one


cdef inline void wait_for(Counter* counter, int64_t goal) noexcept nogil:
    cdef int64_t spins = 0
    while current(&counter.value) < goal:
        spins += 1
        if spins > SPINS:
            give_way()  # the thread that is late may need this very CPU
