"""`python -m mummyseg`"""

import importlib

if __name__ == "__main__":
    importlib.import_module("mummyseg.flows.cli").main()
