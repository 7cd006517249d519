"""A barrier for threads that meet every few microseconds, which is far too often to sleep.

So they spin, and that works only while each has a CPU to itself. Where other processes compete for
the CPUs, a thread often waits a whole time slice for another. The barrier notices, and tells all
of them to stop at the same place, so that the caller can go on with one thread.
"""

cimport cython
from cpython.time cimport perf_counter
from libc.stdint cimport int64_t

cdef extern from * nogil:
    """
    #ifdef _WIN32
    #include <windows.h>
    #define increment(p) InterlockedIncrement64(p)
    #define current(p) InterlockedOr64(p, 0)
    #define give_way SwitchToThread
    #else
    #include <sched.h>
    #define increment(p) __atomic_add_fetch(p, 1, __ATOMIC_ACQ_REL)
    #define current(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
    #define give_way sched_yield
    #endif
    """
    int64_t increment(int64_t* counter)
    int64_t current(int64_t* counter)
    void give_way()

cdef enum:
    SPINS = 4000  # a few microseconds' worth, after which a wait is timed and the CPU is offered

# The threads have stalled when one has waited for more than this share of the time, plus a margin
# for a late start. On an idle machine, uneven parts make them wait about a tenth of it.
cdef double WAITING_SHARE = 0.4, MARGIN_SECONDS = 1e-3


@cython.final
cdef class Barrier:
    def __cinit__(self, int64_t threads):
        self.threads, self.began = threads, perf_counter()

    def cancel(self):
        """Release any thread that waits, now or later, as one of them will not come."""
        increment(&self.cancelled)

    cdef bint wait(self, double* waited) noexcept nogil:
        """Wait for all the threads, and add the seconds to `waited`. Return False if cancelled."""
        if self.threads == 1:
            return True
        cdef int64_t spins = 0, threads = self.threads
        cdef int64_t goal = (increment(&self.arrivals) + threads - 1) // threads * threads
        while current(&self.arrivals) < goal and spins < SPINS:
            spins += 1
        if spins < SPINS:
            return True
        cdef double since = perf_counter()
        while current(&self.arrivals) < goal:
            if current(&self.cancelled):
                return False
            give_way()  # the thread that is late may need this very CPU
        waited[0] += perf_counter() - since
        return True

    cdef bint wait_to_go_on(self, double* waited) noexcept nogil:
        """As `wait`, but also return False, in every thread, if they have stalled.

        There must be a plain `wait` between two of these, or a fast thread could report a stall
        before a slow one has read that there was none.
        """
        if waited[0] > MARGIN_SECONDS and (
                waited[0] > MARGIN_SECONDS + WAITING_SHARE * (perf_counter() - self.began)):
            increment(&self.stalls)
        return self.wait(waited) and not current(&self.stalls)
