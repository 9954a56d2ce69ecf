"""The messages between podfold's processes, and the records that it stores.

`run` is what every pod is started with, `pods` is what the operator and the coordinator say to
each other, `tasks` is what the coordinator and the workers say, and `history` is what stays
beside the output. Messages travel as JSON over HTTP, behind the run's bearer token.

Both conversations are level-triggered: each side states all that it has or wants, so a lost,
late or repeated message does no harm.
"""
