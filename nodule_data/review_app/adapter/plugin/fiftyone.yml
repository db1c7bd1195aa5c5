name: "@nodule-data/verdicts"
type: plugin
description: Verdicts that `nodule-data apply` carries back into the annotation files.
js_bundle: web/start.js
operators:
  - show_tags
