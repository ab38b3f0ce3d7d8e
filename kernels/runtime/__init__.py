"""From a call of a kernel to a launch: `@kernel`, `configure_kernel`, dispatch and recording.

A call describes its arguments (`arguments`), finds or compiles a `Plan` for them (`dispatch`), and
submits a `Launch`, which a gradient or a program may intercept (`recorder`). A call that repeats
skips most of this (`fast_path`). This folder may import `core`, `compiler`, `memory`, `backends`
and `arrays`.
"""
