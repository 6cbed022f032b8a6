project: default/incident-agent
command: node worker.js
