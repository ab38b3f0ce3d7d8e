"""`python -m undertow.experiments` is the `undertow` command."""

from .cli import main

raise SystemExit(main())
