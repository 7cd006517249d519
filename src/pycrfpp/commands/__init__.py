"""The commands. They only translate arguments and call the library."""

import os

# NumPy's BLAS would start a thread for each CPU on import, and no command has work for them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
