"""Checkpointing of time loops, which saves memory by recomputing steps in the reverse sweep.

`loop` records the steps and schedules the snapshots, and `workspace` replays steps from a
snapshot. This folder may import `transforms` and `runtime`.
"""
