project: default/ai-sdk-agent
command: node worker.js
install: npm install --omit=dev
