command: python3 worker.py
