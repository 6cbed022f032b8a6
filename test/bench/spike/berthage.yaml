command: node worker.js
