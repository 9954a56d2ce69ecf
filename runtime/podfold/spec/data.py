"""Where a job's data is, and what it looks like."""

import codecs
from typing import Annotated, Literal

from msgspec import Meta

from podfold.spec.base import Quantity, Section, check_size

Format = Literal["text", "csv", "jsonl", "parquet"]


class Input(Section, frozen=True):
    """One input: a file, a folder or a glob."""

    url: Annotated[
        str,
        Meta(
            min_length=1,
            max_length=2048,
            description="A file, folder or glob: s3://BUCKET/path, pvc://CLAIM/path, or "
            "node:///path on the nodes' own disks. A local run also takes a plain path, relative "
            "to the manifest. Compression goes by suffix: .gz, .bz2, .zst, .lz4.",
        ),
    ]
    format: Annotated[Format, Meta(description="How records are stored.")] = "text"
    encoding: Annotated[
        str, Meta(description="The text's encoding, by its Python name. A BOM is dropped.")
    ] = "utf-8"
    encoding_errors: Annotated[
        str,
        Meta(description="What an undecodable byte does: strict, or another of Python's handlers."),
    ] = "strict"
    split_size: Annotated[
        Quantity | None,
        Meta(description="Bytes per map task. Unset, it is chosen from the input's size."),
    ] = None
    columns: Annotated[
        list[str] | None, Meta(description="The only columns to read. Unset, all of them.")
    ] = None
    types: Annotated[
        dict[str, str],
        Meta(description="Types of columns, such as int64. A CSV field without one is a string."),
    ] = {}
    delimiter: Annotated[
        str, Meta(min_length=1, max_length=1, description="What separates CSV fields.")
    ] = ","
    skip_rows: Annotated[
        int, Meta(ge=0, description="Lines to skip at the top of every file, above any header.")
    ] = 0
    node_selector: Annotated[
        dict[str, str],
        Meta(description="Labels of the nodes that hold a node:// input. Unset, every node."),
    ] = {}
    zone: Annotated[
        str | None, Meta(description="The zone of an S3 input, which mappers then prefer.")
    ] = None

    def __post_init__(self) -> None:
        check_size("splitSize", self.split_size, "1", "1Ti")
        try:
            "".encode(self.encoding)
            codecs.lookup_error(self.encoding_errors)
        except LookupError as error:
            raise ValueError(
                f"{error}; `encoding` takes names such as utf-8 or latin-1, and `encodingErrors` "
                "names such as strict, replace or surrogateescape"
            ) from None


class Output(Section, frozen=True):
    """The folder that receives the part files and then _SUCCESS."""

    url: Annotated[
        str,
        Meta(
            min_length=1,
            max_length=2048,
            description="A folder: s3://BUCKET/path or pvc://CLAIM/path. A local run also takes "
            "a plain path, relative to the manifest.",
        ),
    ]
    format: Annotated[Format, Meta(description="How records are stored.")] = "text"
    compression: Annotated[
        Literal["none", "gzip", "bzip2", "zstd", "lz4", "snappy"] | None,
        Meta(description="Unset, Parquet uses snappy and the other formats none."),
    ] = None
    schema: Annotated[
        dict[str, str] | None,
        Meta(description="Each column's type, such as int64 or string. Unset, they are inferred."),
    ] = None
    if_exists: Annotated[
        Literal["Fail", "Replace"],
        Meta(description="Whether earlier output is refused, or replaced when this run commits."),
    ] = "Fail"
