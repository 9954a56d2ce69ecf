"""Steps made of Python functions.

    load        calls job(), and cuts the graph that it returns into steps
    step        a step: its maps, its shuffle, and the maps after that
    map         reads a split, and passes its records to the mappers; `shares` takes only some
    chain       starts and finishes a task's maps, which may hold `sides` or be `filling` a batch
    mappers     runs `.map` and `.map_batches`; `skip` does so under `maxBadRecords`
    batch_calls gives the batches of `.map_batches` their types
    broadcast   the mapper that joins without a shuffle
    fields      looks out for the fields that an aggregator names
    batches     does `.filter`, `.rows` and an aggregator's choice of fields on Arrow batches
    fused       runs several map-only steps on one reading of their source
    empty       the columns of an output that has no rows
    key_numbers gives a shuffle's keys back their kind of number
    shuffled    what an operation that shuffles has to say

The engine only sorts key bytes. The operations that shuffle differ in what they put there:

    reduce      the key; with `order_by`, the key and then the value's rank
    aggregate   the key
    join        the key and then the side
    sort        the key and then the value, so that equal keys come in the same order in every run
    repartition a partition and a random rank
"""

from podfold.steps.python.load import load_steps

__all__ = ["load_steps"]
