"""The ready-made experiments: short scripts to run by name, or to copy and edit.

They import only public names, as a user's own script does.
"""
