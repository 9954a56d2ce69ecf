"""From the bytes of a file to its lines. They pass through these in turn:

fetching        reading from a store ahead of the mapper
compression     gzip and the other codecs, in and out; `hadoop_framing` is that of Snappy and LZ4
content         the refusal of what is not text, and UTF-8 from encodings such as UTF-16
signatures      how `content` knows compressed data and binary formats
lines           which lines a piece owns, and cutting its content into blocks of them
"""
