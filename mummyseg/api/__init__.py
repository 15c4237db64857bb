"""The Python interface. Its names are imported from `mummyseg` itself."""
