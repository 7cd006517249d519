import sys

from pycrfpp.commands.scripts import pycrfpp

if __name__ == "__main__":
    sys.exit(pycrfpp())
