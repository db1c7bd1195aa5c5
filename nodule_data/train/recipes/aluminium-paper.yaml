# The training of the aluminium-defect paper. `nodule-data recipe` explains each setting.
model: m2-bl-yolov4
split: [85, 15]  # the paper names no validation set, so one is carved out of train
expand: [h, v, hv]  # of train only: flipped copies would add nothing to a test score
imgsz: 416
crop: 416
epochs: 300
patience: 0
freeze: 0.5
frozen_batch: 8
batch: 4
optimizer: adamw  # the paper gives no optimiser, and no usable rate
lr: 0.001
backbone_lr: 1.0
weight_decay: 0.0005
mosaic: 1.0
flips: false
turns: false
blur: 0
dim: 0
