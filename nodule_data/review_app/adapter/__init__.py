"""Everything that imports FiftyOne. It runs only in the process that `app.App` starts."""
