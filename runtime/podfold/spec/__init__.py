"""The manifest's types. They validate a local run and generate the cluster's CRD.

manifest      a whole resource, read from the YAML of `documents`, and the errors that it can have
job           its `spec`, with the sections `inputs`, `outputs`, `pods`, `storage` and `streaming`
placeholders  `$(params.NAME)`, and where it may stand
base          what the sections share, such as quantities
column_types  parses the types of columns
urls          the URL schemes, and what each may be used for
locations     the URLs that people write, in podfold's own spelling
bounds        the entries of a `where`
catalogs      Iceberg's catalogs, and the names of their tables
hadoop        what Hadoop's flags and properties mean
status        what the operator writes
cron          the CronMapReduceJob, which makes a job for each tick of a schedule
crd           the CustomResourceDefinitions, generated from all of these
"""

from podfold.spec.base import parse_quantity
from podfold.spec.inputs import Input
from podfold.spec.job import Combine, JobSpec, Locality, Shuffle
from podfold.spec.manifest import GROUP, KIND, PLURAL, VERSION, Manifest, parse_spec
from podfold.spec.outputs import Output
from podfold.spec.pods import Pods
from podfold.spec.storage import Storage
from podfold.spec.streaming import Streaming

__all__ = [
    "GROUP",
    "KIND",
    "PLURAL",
    "VERSION",
    "Combine",
    "Input",
    "JobSpec",
    "Locality",
    "Manifest",
    "Output",
    "Pods",
    "Shuffle",
    "Storage",
    "Streaming",
    "parse_quantity",
    "parse_spec",
]
