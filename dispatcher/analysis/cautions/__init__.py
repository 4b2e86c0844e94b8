"""What could bias a verdict. `records.py` lists each caution with its tests."""
