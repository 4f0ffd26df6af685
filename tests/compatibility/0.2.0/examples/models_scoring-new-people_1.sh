sttk NEW_DIR out predict --model out/group/NAME/model.npz
