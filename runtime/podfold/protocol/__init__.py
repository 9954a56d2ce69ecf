"""The messages between podfold's processes, and the records that it stores.

run           what every pod is started with
pods          what the operator and the coordinator say to each other, with `progress_text`
reports       what the workers and the coordinator say, with each attempt's `usage`
tasks         the tasks in those orders, the `pieces` that they read, and their `products`
observations  what a task saw of its records: `sightings`, and `types`
shapes        a job's steps, and `keeping` what an incremental job keeps of each
table_files   what a table with a log asks of its files
topology      where HDFS keeps blocks
live          what the command line asks of a running job
history       what stays beside the output

Messages travel as JSON over HTTP, behind the run's bearer token. The operator's and the workers'
conversations are level-triggered: each side states all that it has or wants, so a lost, late or
repeated message does no harm.
"""
