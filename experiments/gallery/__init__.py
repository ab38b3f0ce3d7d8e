"""The ready-made experiments: short scripts to run by name, or to copy and edit."""
