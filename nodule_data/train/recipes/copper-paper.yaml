# The training of the copper-nodule paper. `nodule-data recipe` explains each setting.
model: yolov5-mv3-biformer
split: [80, 10, 10]
imgsz: 640
crop: 640
epochs: 500
patience: 0
batch: 16
optimizer: sgd
lr: 0.01
momentum: 0.937
backbone_lr: 1.0
weight_decay: 0.0005
mosaic: 1.0
turns: false
zoom: 0.5  # not stated in the paper: YOLOv5's default
blur: 0
dim: 0
