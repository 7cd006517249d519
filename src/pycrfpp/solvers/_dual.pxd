from pycrfpp.kernels cimport Proximal


cdef Proximal proximal_of(state) except *
