"""Files to damage, for the formats that are only read. Each labels `images/p.png`, of 64x48 pixels."""

SEEDS = {
    "cvat": {
        "annotations.xml": """<?xml version="1.0" encoding="utf-8"?><annotations><version>1.1</version>
<meta><task><stop_frame>1</stop_frame><labels><label><name>a</name></label></labels></task></meta>
<image id="0" name="p.png" subset="val" width="64" height="48"><tag label="ok"/>
<box label="a" xtl="2" ytl="3" xbr="8" ybr="9" rotation="30"><attribute name="depth">2</attribute></box>
<polygon label="b" points="1,1;9,2;5,9"/><polyline label="b" points="1,20;9,22"/><points label="a" points="30,30"/>
<ellipse label="a" cx="20" cy="20" rx="4" ry="2" rotation="10"/>
<mask label="a" rle="1, 3, 2" left="10" top="20" width="3" height="2"/></image>
<track id="0" label="a" subset="val"><box frame="0" outside="0" xtl="2" ytl="3" xbr="8" ybr="9"/></track>
</annotations>"""
    },
    "csv": {
        "train.csv": "filename,width,height,class,xmin,ymin,xmax,ymax,split,angle\np.png,64,48,a,2,3,8,9,train,0\n",
        "more.csv": 'Title\nimage_id;bbox_xywh;label;difficult\np;"[2, 3, 6, 6]";a;0\np;;;\n',
    },
    "dota": {"labelTxt/p.txt": "imagesource:camera\ngsd:0.1\n20 20 30 30 20 40 10 30 a 0\n1 1 9 1 9 9 1 9 b 1\n"},
    "isat": {
        "images/p.json": """{"info": {"description": "ISAT", "name": "p.png", "width": 64, "height": 48}, "objects": [
{"category": "a", "group": 1, "segmentation": [[1, 1], [9, 2], [5, 9]], "iscrowd": false, "layer": 1},
{"category": "a", "group": 1, "segmentation": [[11, 1], [19, 2], [15, 9]], "bbox": [11, 1, 19, 9]},
{"category": "__background__", "group": 2, "segmentation": [[2, 2], [4, 2], [3, 4]]}]}"""
    },
}
