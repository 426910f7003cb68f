"""Import SGLang's real classes without a GPU. Its server has no CPU build, so only its files are fetched."""

import sys

from downloads import unpacked

# It has no build for a later Python, but the classes that are tested need none of its compiled parts.
sys.path.append(str(unpacked("sglang", "1.0.1", "--python-version=3.13")))
