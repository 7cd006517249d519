# _float32.pyx, as compiled for any CPU. __init__.pxd declares what these capsules hold.

row_kernels: object
table_kernels: object
weight_kernels: object
dual_kernels: object
