"""Any detector's output: as arrays, as a frame, and as COCO results or scored YOLO files."""
