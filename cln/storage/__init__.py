"""HDF5 and table files, as plain arrays and tables."""
