row_kernels: object
