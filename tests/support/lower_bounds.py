"""Print a pip constraint that holds each requirement in `pyproject.toml` at its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
extras = (line for lines in project["optional-dependencies"].values() for line in lines)
for requirement in sorted({*project["dependencies"], *extras}):
    if bound := re.match(r"([\w-]+)>=([\d.]+)", requirement):
        # NVIDIA's bounds name a major version, whose first release has a build number.
        print(f"{bound[1]}=={bound[2]}{'.0.*' * requirement.startswith('nvidia')}")
