"""External forcing: wind stress, surface fluxes, restoring and the user's own functions.

It may import `fields` and the folders that `fields` may import.
"""
