"""Physical schemes, one in each file, from which the models are assembled.

A scheme is a frozen dataclass of parameters. Kernels take it as an argument and call its methods.
`protocol` lists those methods, and checks that a scheme has them.
`coriolis`, `drag`, `advection`, `seawater` and `forcing` do not import each other, and `closures`
may import any of them. All may import `fields` and the folders before it, but never a model.
"""
