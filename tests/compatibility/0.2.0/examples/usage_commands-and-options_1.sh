sttk BIDS_DIR OUTPUT_DIR participant
sttk BIDS_DIR OUTPUT_DIR group
sttk NEW_DIR OUTPUT_DIR predict --model OUTPUT_DIR/group/NAME/model.npz
sttk-import SOURCE_DIR BIDS_DIR --pattern PATTERN --input-type TYPE
sttk-demo OUTPUT_DIR
