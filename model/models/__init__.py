"""The base class of all models, the checks on callbacks, and a folder for each kind of model.

It may import every folder of the package except `io`. No kind of model imports another.
"""
