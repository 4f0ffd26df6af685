scores <- read.delim("out/group/tables/predictions.tsv", na.strings = "n/a")
kernel <- read.delim("out/group/tables/export/kernel_sttk-net.tsv", row.names = 1, check.names = FALSE)
