"""An ordinary mrjob job, in two steps: how many words occur once, twice, and so on."""

from mrjob.job import MRJob
from mrjob.step import MRStep


class Frequencies(MRJob):
    def steps(self):
        return [
            MRStep(mapper=self.words, combiner=self.total, reducer=self.total),
            MRStep(mapper=self.by_count, combiner=self.total, reducer=self.total),
        ]

    def words(self, _, line):
        self.increment_counter("text", "lines")
        for word in line.split():
            yield word, 1

    def by_count(self, word, count):
        yield count, 1

    def total(self, key, counts):
        yield key, sum(counts)


if __name__ == "__main__":
    Frequencies.run()
