sttk adni out group --labels ADNIMERGE.csv --session-label M000 --classes CN AD=Dementia
