"""Where each plate goes once it is in the log. A new output is one module here, and a row in `table.py`."""
