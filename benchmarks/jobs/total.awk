BEGIN { FS = OFS = "\t" }
$1 "" != word { if (NR > 1) print word, total; word = $1 ""; total = 0 }
{ total += $2 }
END { if (NR) print word, total }
