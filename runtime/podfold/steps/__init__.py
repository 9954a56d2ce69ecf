"""What a step does with its records, whatever task runs it.

base        what the tasks need from a step
python/     steps made of Python functions, on records or on Arrow batches
streaming/  steps made of Hadoop Streaming's commands
rewrite     the step that writes an incremental job's kept records as a table
chunks      the forms that records take between two operations
arrow       Arrow batches to and from those forms
stored      a step's records in scratch or in kept data, for later steps
"""
