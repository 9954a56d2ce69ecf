"""A Hadoop Streaming job's commands and properties."""

from typing import Annotated

from msgspec import Meta

from podfold.spec.base import Section


class Streaming(Section, frozen=True):
    """Executables that read and write lines, as in Hadoop Streaming."""

    mapper: Annotated[
        str | None, Meta(description="The mapper's command. Unset, lines pass unchanged.")
    ] = None
    combiner: Annotated[str | None, Meta(description="The combiner's command.")] = None
    reducer: Annotated[
        str | None,
        Meta(description="The reducer's command, aggregate, or NONE. Unset, lines pass unchanged."),
    ] = None
    properties: Annotated[
        dict[str, str | int | bool], Meta(description="Hadoop properties, as given to -D.")
    ] = {}
    env: Annotated[
        dict[str, str], Meta(description="Variables for the commands, as given to -cmdenv.")
    ] = {}
    archives: Annotated[
        dict[str, str],
        Meta(
            description="Folders to make in the working directory, each with the name of the zip "
            "or tar file, in files or configMap, that is unpacked into it."
        ),
    ] = {}
