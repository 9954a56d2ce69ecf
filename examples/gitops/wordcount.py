from podfold import agg


def words(line):
    for word in line.split():
        yield word, 1


def job(books):
    return books.map(words).aggregate(agg.sum())
