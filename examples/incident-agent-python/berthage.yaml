project: default/incident-agent-python
command: python3 worker.py
