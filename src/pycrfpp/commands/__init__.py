"""The commands. They only translate arguments and call the library."""
