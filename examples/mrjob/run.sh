#!/bin/sh
# run.sh INPUT OUTPUT [FLAG ...]: each of the job's steps as one Streaming job, as mrjob's own
# Hadoop runner starts them. Step N writes to OUTPUT/step-N.
set -eu
input=$1 output=$2
shift 2
for step in 0 1; do
  job="python3 frequencies.py --step-num=$step"
  podfold streaming "$@" -files "$(dirname "$0")/frequencies.py" \
    -input "$input" -output "$output/step-$step" \
    -mapper "$job --mapper" -combiner "$job --combiner" -reducer "$job --reducer"
  input=$output/step-$step
done
