from nodule_data.dataset.options import ReadOptions as ReadOptions
