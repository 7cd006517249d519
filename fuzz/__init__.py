"""A mutation fuzzer for every parser in the package. `make fuzz` runs it under the sanitizers."""
