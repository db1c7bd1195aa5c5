name: "@nodule-data/verdicts"
type: plugin
description: Verdicts that `nodule-data apply` carries back into the annotation files.
operators:
  - accept
  - reject
  - delete
  - rename
  - hard
  - clear
  - labelme
  - show_tags
