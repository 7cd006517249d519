row_kernels: object
table_kernels: object
