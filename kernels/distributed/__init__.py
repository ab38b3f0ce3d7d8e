"""Running one problem on several processes with MPI.

`architecture` holds the public `Distributed`, and `mpi` holds every call of mpi4py. This folder may
import any other in `kernels`.
"""
