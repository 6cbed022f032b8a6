project: default/chat
command: node worker.js
install: npm install --omit=dev
