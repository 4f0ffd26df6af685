sttk trial trial-out group --within-participant --label-column session --positive-class post
