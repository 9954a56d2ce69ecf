"""What to tell a user who lacks one of podfold's optional libraries."""

import shlex


def missing_extra(feature: str, extra: str) -> str:
    """The command names the libraries, since podfold itself is in no package index."""
    from importlib.metadata import requires

    declared = (line.partition(";") for line in requires("podfold") or ())
    libraries = [name.strip() for name, _, marker in declared if f'extra == "{extra}"' in marker]
    return (
        f"{feature} needs podfold's extra `{extra}`, which is not installed; add it with "
        f"`pip install {shlex.join(libraries)}`"
    )
