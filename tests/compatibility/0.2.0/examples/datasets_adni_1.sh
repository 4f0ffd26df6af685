sttk adni out group --session-label M000 --classes CN AD
