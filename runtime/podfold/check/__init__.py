"""Finding out whether combining, or the order of values, can change a step's answer.

rehearsal    runs a job's steps in this process, on a sample of its input
plans        the ways in which a run may group, combine and order a key's values
trials       tries the plans on a step's own code, and shrinks a case that fails
comparing    how far two results differ
explaining   a counterexample in words, with its remedy

All of it goes through `StepCode` on encoded pairs, so it serves Python and Streaming jobs alike.
"""
