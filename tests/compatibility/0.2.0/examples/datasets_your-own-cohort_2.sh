sttk-import FunImgARWS hiv-bids --pattern "{subject}/swra*" --input-type preprocessed --smoothed \
  --space IXI549Space --t-r 2
sttk hiv-bids out group --labels labels.xlsx
