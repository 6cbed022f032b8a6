command: node worker.js
install: echo installed > installed.txt
