"""Links and families: the distribution of a score given its latent level, one a file."""

import difflib
import importlib
import pkgutil

from mixedcog.observation.base import Observation

# Importing a file registers its link or family, so adding one changes nothing here.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def by_name(name: object, noun: str) -> type[Observation]:
    """The link, or the family, that a user asked for."""
    known = {key: block for key, block in Observation.registry.items() if block.noun == noun}
    key = str(name).lower().replace("-", "").replace("_", "").replace(" ", "")
    if isinstance(name, str) and key in known:
        return known[key]
    if key in Observation.registry:
        other = "a family of MixedGAMLSS" if noun == "link" else "a link of LatentProcessModel"
        hint = f" {name!r} is {other}."
    else:
        hint = "".join(f" Did you mean {x!r}?" for x in difflib.get_close_matches(key, known, 1))
    raise ValueError(f"{noun} must be one of {', '.join(sorted(known))}; got {name!r}.{hint}")


__all__ = ["Observation", "by_name"]
