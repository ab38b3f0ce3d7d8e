"""Objectives: the scalar J whose sensitivity is computed, or which tuning minimises.

Within the package it imports only `core`.
"""
