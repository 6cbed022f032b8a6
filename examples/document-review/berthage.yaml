project: default/document-review
command: node worker.js
