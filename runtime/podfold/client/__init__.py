"""What the commands do, as functions that any Python caller can use.

They take plain values and print nothing. Results are returned, and progress and warnings go to
callbacks. This file imports nothing, so that a caller loads only the libraries that it needs.

calls      `podfold.run` and `podfold.submit`, which end with a `result`
manifest   loads a job, and points it at other data
run        runs it on this machine; `run_process` does so in a process of its own
sample     runs it in this process, on the first records of its inputs
submit     puts it on a cluster, with its local code
trigger    has a schedule on the cluster run now, or for past ticks
summary    a job's state, which running and following both end with
target     finds a job's output folder, and reads its _SUCCESS and its history
output     reads or copies the part files, which `parts` decodes
logs       what failed attempts and running pods printed; `following` shows it as it comes
live       asks a running job's coordinator what its tasks are doing
advice     why a run was slow, and what to change
upload     copies local files into a store
errors     the cluster cannot be reached, or the job has not finished
mrjob      runs an mrjob script, with each of its steps as a Streaming job
cluster    the API server, and the jobs and stores behind it
"""
