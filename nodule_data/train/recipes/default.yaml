# Every setting, at its default. Save it, change what you need, and pass it to `train --recipe`.
# A setting that is left out has this value. `null` leaves the choice to the model or to `train`.

model: null  # a name from `nodule-data models`, a stock Ultralytics name, or a .pt file; else nodule-n or nodule-s
backbone: null  # these four replace the model's own; an unknown name lists the known ones
neck: null
attention: null
box_loss: null  # ciou, diou, giou, eiou or focal-eiou
strides: null  # of nodule-n and nodule-s, such as [8, 16, 32]
outlines: null  # learn the shapes of defects too; chosen if most labels have one
pretrained: true  # false starts from random weights
weights: null  # a file of backbone weights, in place of the download

split: null  # for data with no splits, such as [80, 10, 10]
expand: []  # flipped copies of the training images: any of h, v, hv
imgsz: null  # the long side of the input, or the side of a tile; rounded up to a multiple of 32
tile: null  # true or false
scale: null  # of an image, before it is tiled
crop: null  # the side of the windows that training sees

epochs: null  # with several budgets, the one that ends first counts
steps: null  # batches: the same work however many images there are
minutes: null  # for the whole command
patience: 12  # validations with no gain before an early stop; 0 never stops
keep_best: true  # the weights that score best on val; false: the last ones, with no validation on the way
batch: null  # windows in a step, over all GPUs
optimizer: null  # muon, adamw or sgd
lr: null  # the peak of a linear warm-up
backbone_lr: null  # times lr, for a pretrained backbone
decay: null  # cosine or linear: how the rate falls to final_lr
final_lr: 0.01  # times lr
warmup: 0.03  # a share of the run
momentum: 0.9
weight_decay: 0.15
freeze: 0.0  # a pretrained backbone is frozen for this share of the run
frozen_batch: null  # the batch while it is
settle: null  # 4 or 8: a pretrained backbone's layers down to that stride stop training after the warm-up; 0: none

flips: true  # horizontal and vertical; set false if mirrored defects belong to another class
turns: null  # quarter turns; used with flips, unless a class's boxes mostly lie one way
mosaic: 0.5  # the share of windows that are made of four images
zoom: 0.4  # windows are scaled by up to 1 plus this, up or down
calm: null  # the last share of the run, which has no mosaics and little zoom
light: 0.25  # how far contrast and brightness vary
blur: 0.1  # the share of windows that are slightly blurred, as by a lens out of focus or a moving plate
dim: 0.1  # the share of windows that are dimmed, down to half of the light
paste: 0.0  # tries for each window to copy a defect to another place, which helps with very few; not with outlines

grades: []  # the highest Good and Neutral counts, such as ["30,100", "crack=0,0"]; empty: chosen from the data

seed: 0
device: null  # cpu, mps, or GPU numbers such as "0,1"
amp: true  # mixed precision, where the hardware has it
