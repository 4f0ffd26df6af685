sttk fmriprep out participant
