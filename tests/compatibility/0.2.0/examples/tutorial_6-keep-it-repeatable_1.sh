sttk fmriprep again group --config-file out/group/main/settings.toml
