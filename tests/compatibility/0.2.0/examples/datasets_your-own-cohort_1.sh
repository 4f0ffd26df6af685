sttk hiv out group --labels labels.xlsx
