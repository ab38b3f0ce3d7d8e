"""Objectives: the one number, J, whose sensitivity is wanted, or that is tuned."""
