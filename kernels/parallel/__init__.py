"""Several processes on one problem."""
