"""Physical schemes, one in each file, from which the models are assembled.

It may import `fields` and the folders that `fields` may import, but never a model.
"""
